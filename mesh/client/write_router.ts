import type { AnyDocument } from "../../cache/document.ts";
import type { ShardDescriptor } from "../../contracts/messages/routing.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { isLoopbackAddress, isWildcardAddress, parseEndpoint } from "../../transport/endpoint.ts";
import type { ClientLink } from "./link.ts";
import { confirmedWrite, type WriteMessage } from "./confirmed_write.ts";
import type { Deadline } from "../deadline.ts";
import { LinkKeeper } from "./link_keeper.ts";

const MAX_HINTS_FOLLOWED = 3;
const MAX_HINTED_LINKS = 64;
const DIALLABLE = /^(rudp|cultnet\+tcp|wss?|memory):\/\/[^/]/i;

function isLocal(url: string): boolean {
  const { scheme, host } = parseEndpoint(url);
  return scheme === "memory" || host === "localhost" || isLoopbackAddress(host) || isWildcardAddress(host);
}

function isNoLessSafe(from: string, to: string): boolean {
  const keepsTls = parseEndpoint(from).scheme !== "wss" || parseEndpoint(to).scheme === "wss";
  return keepsTls && (isLocal(from) || !isLocal(to));
}

/** Sends writes to a server, and from there to the primary that its routing hints name. */
export class WriteRouter {
  /** The most recently used comes last. */
  readonly #hinted = new Map<string, LinkKeeper>();

  constructor(readonly home: LinkKeeper) {}

  /** Resolves once the write is known to be stored. */
  async write(write: WriteMessage, document: AnyDocument | undefined, deadline: Deadline): Promise<void> {
    let keeper = this.home;
    for (let hintsFollowed = 0, isRetry = false;;) {
      let link: ClientLink | undefined;
      try {
        return await keeper.use(deadline, (up) => confirmedWrite(link = up, write, document, deadline));
      } catch (error) {
        if (!link) throw error;
        // The link was already down, so nothing was sent.
        if (!isRetry && keeper.reconnects && await link.wasLostWith(error)) {
          isRetry = true;
          continue;
        }
        const shard = error instanceof CultNetPeerError ? error.response.routingHint?.shard : null;
        const urls = shard && hintsFollowed++ < MAX_HINTS_FOLLOWED ? this.#urlsToFollow(link, write, shard) : [];
        if (urls.length === 0 || this.home.closed) throw error;
        keeper = this.#keeperFor(urls);
        write = { ...write, shardId: shard!.shardId, shardEpoch: shard!.epoch };
      }
    }
  }

  /** Closes every link. */
  async close(): Promise<void> {
    await Promise.all([this.home, ...this.#hinted.values()].map((keeper) => keeper.close()));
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
