import type { AnyDocument } from "../../cache/document.ts";
import type { ShardDescriptor } from "../../contracts/messages/routing.ts";
import { createCultNetError } from "../../error/create.ts";
import { unsupportedSchemaVersion } from "../../error/refusals.ts";
import { CultNetPeerError, UnconfirmedWriteError } from "../../error/request.ts";
import { isLoopbackAddress, isWildcardAddress, parseEndpoint } from "../../transport/endpoint.ts";
import type { ClientLink } from "./link.ts";
import { confirmedWrite, subjectOf, type WriteMessage } from "./confirmed_write.ts";
import { beforeDeadline, type Deadline, startDeadline } from "../deadline.ts";
import { LinkKeeper } from "./link_keeper.ts";
import { WriteOrder } from "./write_order.ts";

const MAX_HINTS_FOLLOWED = 3;
const MAX_HINTED_LINKS = 64;
const MAX_EXPIRIES = 5;
const ENCRYPTED = /^(wss|quic):/i;
const DIALLABLE = /^(rudp|quic|cultnet\+tcp|wss?|memory):\/\/[^/]/i;

/** How long after dialling a write waits to learn what the server understands. Some never send a hello. */
const HELLO_GRACE_MS = 500;
/** A condition cannot be sent at all before then, so it waits longer. */
const CONDITION_GRACE_MS = 5000;

/** Waits for the server's hello, unless it is overdue. */
export function helloOf(link: ClientLink, isNeeded: boolean): Promise<unknown> | undefined {
  const leftMs = link.openedAt + (isNeeded ? CONDITION_GRACE_MS : HELLO_GRACE_MS) - performance.now();
  if (!link.peerHello && leftMs > 0) return beforeDeadline(startDeadline(leftMs), link.hello).catch(() => {});
}

/** The refusal of a condition by a server that would ignore it. */
export function noVersions(): CultNetPeerError {
  const refusal = unsupportedSchemaVersion({ schemaVersion: "cultwire.version_request.v0" });
  const text = "This server has not said that it can compare versions, as a Cultwire server does; nothing was sent";
  return new CultNetPeerError(createCultNetError(text, { refusal }));
}

function isLocal(url: string): boolean {
  const { scheme, host } = parseEndpoint(url);
  return scheme === "memory" || host === "localhost" || isLoopbackAddress(host) || isWildcardAddress(host);
}

function isNoLessSafe(from: string, to: string): boolean {
  const keepsTls = !ENCRYPTED.test(from) || ENCRYPTED.test(to);
  return keepsTls && (isLocal(from) || !isLocal(to));
}

/** A write, with what a Cultwire server is told besides. */
export interface Write {
  readonly message: WriteMessage;
  readonly document?: AnyDocument;
  readonly ifVersion?: string | null;
  /** The outline of the writer's build of the type. */
  readonly outline?: string;
  /** When it expires at the latest, on the clock of `performance.now`. */
  readonly notAfter?: number;
}

/** Sends writes to a server, and from there to the primary that its routing hints name. */
export class WriteRouter {
  /** The most recently used comes last. */
  readonly #hinted = new Map<string, LinkKeeper>();
  readonly #order = new WriteOrder();

  constructor(readonly home: LinkKeeper) {}

  /** Resolves once the write is known to be stored. */
  async write(write: Write, deadline: Deadline): Promise<void> {
    const key = subjectOf(write.message).recordKey, { order } = deadline;
    const writes = this.#order.open(key);
    let keeper = this.home, link: ClientLink | undefined;
    const send = (up: ClientLink): Promise<void> => this.#send(link = up, write, key, deadline);
    const delay = (up: ClientLink): Promise<unknown> | undefined => {
      const greeting = up.peerHello ? undefined : helloOf(up, write.ifVersion !== undefined);
      return greeting ? greeting.then(() => this.#order.fence(key, up)) : this.#order.fence(key, up);
    };
    try {
      for (let hintsFollowed = 0, expiries = 0, isRetry = false;; link = undefined) {
        try {
          await keeper.use(deadline, send, delay);
          return writes.landed(order);
        } catch (error) {
          if (error instanceof UnconfirmedWriteError) writes.landed(order);
          if (!link) throw error;
          // The link was already down, so nothing was sent.
          if (!isRetry && keeper.reconnects && await link.wasLostWith(error)) {
            isRetry = true;
            continue;
          }
          if (!(error instanceof CultNetPeerError)) throw error;
          if (error.code === "shutting_down" && keeper.reconnects) {
            await beforeDeadline(deadline, link.receiving, () => error);
            if (await writes.mayRepeat(order)) continue;
          } else if (error.code === "write_expired") {
            const hasTime = ++expiries < MAX_EXPIRIES && performance.now() < (write.notAfter ?? Infinity);
            if (hasTime && await writes.mayRepeat(order)) continue;
            throw error;
          }
          const shard = error.response.routingHint?.shard;
          const urls = shard && hintsFollowed++ < MAX_HINTS_FOLLOWED
            ? this.#urlsToFollow(link, write.message, shard)
            : [];
          if (urls.length === 0 || this.home.closed) throw error;
          keeper = this.#keeperFor(urls);
          write = { ...write, message: { ...write.message, shardId: shard!.shardId, shardEpoch: shard!.epoch } };
        }
      }
    } finally {
      this.#order.close(key, writes);
    }
  }

  /** Closes every link. */
  async close(): Promise<void> {
    await Promise.all([this.home, ...this.#hinted.values()].map((keeper) => keeper.close()));
  }

  async #send(link: ClientLink, write: Write, key: string, deadline: Deadline): Promise<void> {
    const { message, document, ifVersion, outline, notAfter = Infinity } = write, { terms } = link;
    if (!terms && ifVersion !== undefined) throw link.ending ?? noVersions();
    if (!terms) return await confirmedWrite(link, message, document, deadline);
    const bytes = "document" in message ? message.document.payload.length : 0, sentAt = performance.now();
    const expiresAt = Math.min(terms.begin(bytes), deadline.dueAt, notAfter);
    try {
      await confirmedWrite(link, { ...message, terms: terms.of(expiresAt, ifVersion, outline) }, document, deadline);
    } catch (error) {
      if (error instanceof UnconfirmedWriteError) this.#order.mayLand(key, link, expiresAt);
      const now = error instanceof CultNetPeerError && error.code === "write_expired" &&
        Object(error.response.details).now;
      if (typeof now === "number") terms.setClock(now);
      throw error;
    } finally {
      terms.end(bytes, performance.now() - sentAt);
    }
  }

  #urlsToFollow(from: ClientLink, write: WriteMessage, shard: ShardDescriptor): string[] {
    // A node that is behind the epoch which we have heard of has been deposed, and knows no better.
    if (shard.epoch < (write.shardEpoch ?? shard.epoch)) return [];
    if (shard.isPrimary) return this.home.settings.followHints === false ? [] : [from.url];
    const { followHints = (url: string) => isNoLessSafe(from.url, url) } = this.home.settings;
    const allows = typeof followHints === "function" ? followHints : () => followHints;
    return shard.primaryEndpoints.filter((url) => DIALLABLE.test(url) && URL.canParse(url) && allows(url) === true);
  }

  #keeperFor(urls: readonly string[]): LinkKeeper {
    const name = JSON.stringify(urls);
    const keeper = this.#hinted.get(name) ?? new LinkKeeper(urls, this.home.settings);
    this.#hinted.delete(name);
    this.#hinted.set(name, keeper);
    if (this.#hinted.size > MAX_HINTED_LINKS) {
      const [[oldest, unused]] = this.#hinted;
      this.#hinted.delete(oldest);
      void unused.close();
    }
    return keeper;
  }
}
