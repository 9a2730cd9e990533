import type { ChangeMessage, RawDocumentRecord, Selection } from "../../contracts/mod.ts";
import { CultNetMessageError } from "../../contracts/message.ts";
import { messageInvalid } from "../../error/refusals.ts";
import { CultNetPeerError, RequestTimeoutError } from "../../error/request.ts";
import { Fifo } from "../../internal/fifo.ts";
import type { Wakeup } from "../../internal/wait.ts";
import type { ClientLink, SubscriptionListener } from "./link.ts";
import { allPages, needsPages, recordsIn, selectionRequest } from "./reads.ts";
import { backoffMs, sleep } from "../../internal/timers.ts";
import type { LostAccess } from "./lost_access.ts";
import { type Deadline, slidingDeadline, startDeadline } from "../deadline.ts";
import type { LinkKeeper } from "./link_keeper.ts";
import { checkOrdering } from "./selection.ts";

/** What to subscribe to, and through what. */
export interface SubscriptionSource {
  readonly keeper: LinkKeeper;
  /** Undefined if nothing can match. */
  readonly selection: Selection | undefined;
  readonly timeoutMs: number;
  readonly maxUnreadBytes: number;
  readonly signal: AbortSignal | undefined;
}

/** Why a subscription on one link has stopped. */
export interface Gap {
  /** All but `failed` may be mended by subscribing again. With `refused`, the server would not or could not begin. */
  readonly kind: "behind" | "lost" | "refused" | "access" | "failed";
  readonly cause: unknown;
}

/** What came before one attempt to subscribe. */
export interface Attempt {
  /** How many in a row have ended without a snapshot. */
  readonly failedStarts: number;
  readonly access: LostAccess | undefined;
  /** The keys that the reader holds from another link, if it does. */
  readonly heldKeys: Iterable<string> | undefined;
}

const BYTES_PER_CHANGE = 256;
/** The refusals that asking again cannot change. */
const LASTING = /^(selection_invalid|unsupported_schema_version|message_invalid|variant_unsupported|snapshot_\w+)$/;

/** One subscription on one link: its snapshot, then whole commits, until the first gap. */
export class LinkSubscription implements SubscriptionListener {
  readonly #stopped = new AbortController();
  readonly #commits = new Fifo<{ changes: ChangeMessage[]; bytes: number }>();
  #arriving: { changes: ChangeMessage[]; bytes: number } | undefined;
  #unreadBytes = 0;
  #snapshot: RawDocumentRecord[] | undefined;
  #unsubscribe: (() => void) | undefined;
  /** Whether the whole snapshot has come. */
  hasSnapshot = false;
  /** Set once no more will arrive. What arrived before can still be taken. */
  gap: Gap | undefined;

  constructor(readonly source: SubscriptionSource, readonly wakeup: Wakeup, readonly attempt: Attempt) {
    const { signal } = this.#stopped;
    const start = (): Promise<void> =>
      source.keeper.use(startDeadline(Infinity, signal), (link) => this.#subscribe(link));
    const { failedStarts } = attempt;
    (failedStarts > 1 ? sleep(backoffMs(failedStarts, 10, 2000), signal).then(start) : start())
      .catch((cause) => this.#break("failed", cause));
  }

  /** Whether the snapshot has come and been taken. */
  get isTaken(): boolean {
    return this.hasSnapshot && !this.#snapshot;
  }

  /** Whether the snapshot that waits is empty, and no change has followed it. */
  get isBlank(): boolean {
    return this.#snapshot?.length === 0 && this.#commits.length === 0;
  }

  /** The snapshot, once, when it has come. */
  takeSnapshot(): RawDocumentRecord[] | undefined {
    const snapshot = this.#snapshot;
    this.#snapshot = undefined;
    return snapshot;
  }

  /** The oldest commit that has come whole. */
  takeCommit(): ChangeMessage[] | undefined {
    const commit = this.hasSnapshot ? this.#commits.shift() : undefined;
    this.#unreadBytes -= commit?.bytes ?? 0;
    return commit?.changes;
  }

  changed(change: ChangeMessage, frameBytes: number): void {
    if (!change.document && (change.changeKind !== "removed" || change.recordKey === undefined)) {
      const error = new CultNetMessageError(
        "Cannot use a change with no record",
        messageInvalid({ field: "document" }),
      );
      return this.broken(error);
    }
    const { maxUnreadBytes } = this.source;
    // A commit that could never be held whole is not waited for.
    if (Math.max(this.#unreadBytes, ((change.commitCount ?? 1) - 1) * BYTES_PER_CHANGE) > maxUnreadBytes) {
      this.#commits.clear();
      return this.#break("behind", new RangeError(`Cannot keep up: more than maxUnreadBytes (${maxUnreadBytes}) came`));
    }
    if (this.#arriving && this.#arriving.changes[0].commitId !== change.commitId) this.#completeCommit();
    const commit = this.#arriving ??= { changes: [], bytes: 0 };
    commit.bytes += frameBytes + BYTES_PER_CHANGE;
    this.#unreadBytes += frameBytes + BYTES_PER_CHANGE;
    if (commit.changes.push(change) >= (change.commitCount ?? 1)) this.#completeCommit();
  }

  broken(cause: unknown): void {
    if (cause instanceof CultNetMessageError) return this.#break("failed", cause);
    if (!(cause instanceof CultNetPeerError)) return this.#break("lost", cause);
    this.#break(LASTING.test(cause.response.code ?? "") ? "failed" : "behind", cause);
  }

  /** Unsubscribes. */
  stop(): void {
    this.#stopped.abort();
    this.#unsubscribe?.();
    this.#unsubscribe = undefined;
  }

  #completeCommit(): void {
    this.#commits.push(this.#arriving!);
    this.#arriving = undefined;
    this.wakeup.notify();
  }

  #break(kind: Gap["kind"], cause: unknown): void {
    this.gap ??= { kind, cause };
    this.stop();
    this.wakeup.notify();
  }

  async #subscribe(link: ClientLink): Promise<void> {
    const { selection, timeoutMs } = this.source;
    const { signal } = this.#stopped;
    signal.throwIfAborted();
    // Clients that number their subscriptions alike let the server encode each change once for all of them.
    const id = `s${++link.subscriptionCount}`;
    link.subscriptions.set(id, this);
    this.#unsubscribe = () => {
      link.subscriptions.delete(id);
      if (link.ending || !selection) return;
      const schemaVersion = "cultnet.database_unsubscribe.v0";
      link.send({ schemaVersion, messageId: `${id}-end`, subscriptionId: id }).catch(() => {});
    };
    const { access, heldKeys } = this.attempt;
    const deadline = (): Deadline => slidingDeadline(timeoutMs, signal);
    try {
      const records = selection ? await fetchSnapshot(link, id, selection, deadline) : [];
      // A token proves who the client is on every link, so what it is shown is what it may see.
      if (!heldKeys || (records.length > 0 && this.source.keeper.settings.token)) {
        access?.clear();
      } else if (await access?.judge(link, records, heldKeys, deadline()) === false) {
        return this.#break("refused", undefined);
      }
      this.#snapshot = records;
    } catch (error) {
      if (await link.wasLostWith(error)) return;
      const code = error instanceof CultNetPeerError ? error.response.code ?? "" : undefined;
      const mayPass = error instanceof RequestTimeoutError || (code !== undefined && !LASTING.test(code));
      return this.#break(code === "cursor_stale" ? "behind" : mayPass ? "refused" : "failed", error);
    }
    this.hasSnapshot = true;
    this.wakeup.notify();
    if (access?.refusal) access.returned(link, signal).then(() => this.#break("access", undefined), () => {});
  }
}

/** Subscribes, and gives every record that matched at that moment. More servers know v0, so it is used if it can be. */
async function fetchSnapshot(
  link: ClientLink,
  id: string,
  selection: Selection,
  deadline: () => Deadline,
): Promise<RawDocumentRecord[]> {
  const common = { messageId: id, subscriptionId: id, includeSnapshot: true };
  if (!selection.fields && selection.orderBy === undefined) {
    const filters = { schemaIds: selection.schemas!, recordKeys: selection.keys ?? undefined };
    const message = { schemaVersion: "cultnet.database_subscribe.v0", ...common, ...filters } as const;
    try {
      return recordsIn(await link.read(() => message, deadline(), id));
    } catch (error) {
      if (!needsPages(link, error)) throw error;
    }
  }
  const unused = { consumerRuntimeId: null, bodyIds: null, supportedBodyTransports: null };
  const message = { schemaVersion: "cultnet.database_subscribe.v1", ...common, selection, ...unused } as const;
  const first = await link.read(() => message, deadline(), id);
  checkOrdering(selection, first);
  if (first.schemaVersion === "cultnet.snapshot_response_raw.v0") return first.documents;
  const { documents } = await allPages((cursor) =>
    cursor === null ? Promise.resolve(first) : link.read(selectionRequest({ ...selection, cursor }), deadline())
  );
  return documents;
}
