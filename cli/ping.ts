import { setTimeout as sleep } from "node:timers/promises";
import { CultNetPeerError, RequestTimeoutError } from "../error/request.ts";
import type { ClientLink } from "../mesh/client/link.ts";
import { resolveDialOptions } from "../mesh/client/options.ts";
import { snapshotRequest } from "../mesh/client/reads.ts";
import { type Deadline, startDeadline } from "../mesh/deadline.ts";
import { LinkKeeper } from "../mesh/client/link_keeper.ts";
import type { Run } from "./run.ts";
import { EXIT } from "./failure.ts";
import { dialOptions } from "./link_options.ts";
import { milliseconds, wholeNumber } from "./options.ts";
import { counted } from "./text.ts";
import { connect } from "../transport/open.ts";

const DEFAULT_COUNT = 5;
const DEFAULT_INTERVAL_MS = 200;
/** CultNet has no ping message, but every document server answers a request for a record that it lacks. */
const PROBE = snapshotRequest(["cultwire.ping"], ["cultwire.ping"]);

const rounded = (value: number): number => Math.round(value * 100) / 100;

/** The milliseconds that an answer took, or undefined if none came. A refusal is an answer too. */
async function timeAnswer(link: ClientLink, deadline: Deadline): Promise<number | undefined> {
  const start = performance.now();
  try {
    await link.read(PROBE, deadline);
  } catch (error) {
    if (error instanceof RequestTimeoutError) return undefined;
    if (!(error instanceof CultNetPeerError)) throw error;
  }
  return rounded(performance.now() - start);
}

function spreadOf(times: readonly number[]): { min: number; median: number; max: number } | null {
  const sorted = times.toSorted((a, b) => a - b);
  return sorted.length > 0 ? { min: sorted[0], median: sorted[(sorted.length - 1) >> 1], max: sorted.at(-1)! } : null;
}

/** `cultwire ping` */
export const run: Run = async ([url], options, terminal) => {
  const count = wholeNumber(options, "count", 1) ?? DEFAULT_COUNT;
  const intervalMs = milliseconds(options, "interval") ?? DEFAULT_INTERVAL_MS;
  const settings = resolveDialOptions(await dialOptions(options), connect);
  const keeper = new LinkKeeper([url], settings);
  const link = await keeper.connect(undefined);
  await using _closing = { [Symbol.asyncDispose]: () => keeper.close() };
  const signal = terminal.catchInterrupt();
  const times: number[] = [];
  let sent = 0;
  try {
    while (sent < count && !terminal.isOutputClosed) {
      if (sent > 0) await sleep(intervalMs, undefined, { signal });
      const ms = await timeAnswer(link, startDeadline(settings.timeoutMs, signal));
      sent++;
      if (ms !== undefined) times.push(ms);
      if (!options.json) await terminal.print([`${sent}: ${ms === undefined ? "no answer" : `${ms} ms`}`]);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }

  const { fastMode, framesSent, packetsResent } = link.connection.stats;
  const mode = fastMode === undefined ? "stream" : fastMode ? "fast" : "standard";
  // Requests are reliable, so the loss shows as packets that were sent again. A stream hides its own.
  const lossPercent = mode === "stream" ? null : rounded(100 * packetsResent / (framesSent + packetsResent));
  const roundTripMs = spreadOf(times);
  const { runtimeId = null, runtimeKind = null } = link.peerHello ?? {};
  const answered = times.length;
  if (options.json) {
    await terminal.printJson({ runtimeId, runtimeKind, mode, sent, answered, packetsResent, lossPercent, roundTripMs });
  } else {
    const loss = lossPercent === null ? "" : `, ${counted(packetsResent, "packet")} resent (${lossPercent}% loss)`;
    await terminal.print([
      `${
        runtimeId ? `${runtimeId} (${runtimeKind})` : "A server that sent no hello, and may want --token-file"
      }, ${mode} mode`,
      `${answered} of ${sent} answered${loss}`,
      ...roundTripMs
        ? [`round trip: ${Object.entries(roundTripMs).map(([of, ms]) => `${of} ${ms} ms`).join(", ")}`]
        : [],
    ]);
  }
  if (answered === 0) return EXIT.unreachable;
  if (answered < sent) return EXIT.no;
};
