/** What a server has done and holds. Every number is a gauge or a counter that only rises, as metrics systems want. */
export interface ServerStats {
  /** The peers that are being served. */
  readonly peers: number;
  /** Open connections, with those that have yet to authenticate. */
  readonly connections: number;
  /** The bytes that wait to be sent to all peers. */
  readonly queuedBytes: number;
  /** The bytes that have come from all peers and wait to be read. */
  readonly unreadBytes: number;
  /** The CultNet messages that have been read. */
  readonly requests: number;
  /** The frames of realtime messages that have been read. */
  readonly realtimeFrames: number;
  /** The refusals that have been sent, by code. Those without one count under `refused`. */
  readonly refusals: Readonly<Record<string, number>>;
  /** The times of the cache's commits, whoever asked for them. Each bucket counts those that took `le` seconds or less. */
  readonly commitSeconds: {
    readonly count: number;
    readonly sum: number;
    readonly buckets: readonly { readonly le: number; readonly count: number }[];
  };
}

/** The counters of a server. */
export class Counters {
  requests = 0;
  realtimeFrames = 0;
  readonly refusals: Record<string, number> = {};
  readonly commitSeconds = {
    count: 0,
    sum: 0,
    buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10].map((le) => ({ le, count: 0 })),
  };

  /** Counts a refusal. */
  refused(code: string): void {
    this.refusals[code] = (this.refusals[code] ?? 0) + 1;
  }

  /** Counts a commit. */
  committed(ms: number): void {
    this.commitSeconds.count++;
    this.commitSeconds.sum += ms / 1000;
    for (const bucket of this.commitSeconds.buckets) if (ms / 1000 <= bucket.le) bucket.count++;
  }
}
