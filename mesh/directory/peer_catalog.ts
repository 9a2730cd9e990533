/** The peers that a node knows. */

import { isStamp, stampMs } from "../../cache/stamp.ts";
import { Card, type PeerCard, type PeerExchangeRequestMessage } from "../../contracts/messages/verse.ts";
import { isText } from "../../contracts/write_rules.ts";
import type { Client } from "../client/api.ts";
import { REQUEST_RULES, type RequestOptions } from "../deadline.ts";
import { checkOptions, is, pickOptions, type Rules } from "../../internal/options.ts";
import { invalidEntry } from "../../error/directory.ts";
import { answering, ask, type CatalogServiceOptions } from "./ask_and_answer.ts";
import { type Pulled, SharedCatalog, type SharedCatalogOptions, unwanted } from "./shared_catalog.ts";
import type { MessageService } from "../message_service.ts";
import { invalidField } from "../../error/refused.ts";

/** A card whose lists may be left out. */
export type PeerCardInit = Partial<PeerCard> & Pick<PeerCard, "peerId" | "verseId">;

/** Which of a Verse's peers are wanted. */
export type PeerFilter = Pick<PeerExchangeRequestMessage, "verseId" | "roles" | "knownPeerIds" | "limit">;

/** Whether a card has gone stale by `now`, in Unix milliseconds. An expiry that cannot be read counts as past. */
export function isStale({ expiresAt }: PeerCard, now: number): boolean {
  return expiresAt ? !(now < stampMs(expiresAt)) : false;
}

const FILTER_RULES: Rules<PeerFilter> = {
  verseId: is.string,
  roles: is.list(is.string),
  knownPeerIds: is.list(is.string),
  limit: is.whole(-(2 ** 31), 2 ** 31 - 1),
};

function matcher({ verseId, roles, knownPeerIds }: PeerFilter): (card: PeerCard) => boolean {
  const [wanted, known, now] = [new Set(roles), new Set(knownPeerIds), Date.now()];
  return (card) =>
    card.verseId === verseId && !known.has(card.peerId) && !isStale(card, now) &&
    (wanted.size === 0 || card.roles.some((role) => wanted.has(role)));
}

/**
 * The peers that a node knows, by `peerId`. A card says where a peer may be; only a lease gives it a role.
 *
 * @example
 * ```ts
 * import { PeerCatalog } from "@cultwire/core";
 *
 * const peers = new PeerCatalog();
 * peers.put({ verseId: "harbour", peerId: "quay", roles: ["host"] });
 * console.log(peers.find({ verseId: "harbour", roles: ["host"] })[0].peerId); // quay
 * ```
 */
export class PeerCatalog extends SharedCatalog<PeerCard> {
  /** Makes an empty catalog. */
  constructor(options: SharedCatalogOptions = {}) {
    super(Card, (card) => card.peerId, options);
  }

  /** Adds or replaces a card, and returns it as it is held. */
  put(card: PeerCardInit): PeerCard {
    const { endpoints = [], roles = [], shardIds = [], expiresAt } = card;
    if (expiresAt && !isStamp(expiresAt)) throw invalidEntry("card", "expiresAt", "an RFC 3339 time");
    return this.own({ ...card, endpoints, roles, shardIds });
  }

  /** The cards that pass a filter and have not expired, sorted by id. */
  find(filter: PeerFilter): PeerCard[] {
    checkOptions(filter, "find entries", FILTER_RULES);
    return this.list().filter(matcher(filter)).slice(0, Math.max(filter.limit ?? Infinity, 0));
  }

  /** Asks a server for a Verse's cards, and learns them. Learned cards that have expired are dropped first. */
  async pull(client: Client, options: PeerFilter & RequestOptions): Promise<Pulled<PeerCard>> {
    checkOptions(options, "pull", { ...FILTER_RULES, ...REQUEST_RULES });
    const filter = pickOptions<PeerFilter>(options, FILTER_RULES);
    const request = { schemaVersion: "cultmesh.peer_exchange_request.v0", ...filter } as const;
    const { peers } = await ask(client, request, "cultmesh.peer_exchange_response.v0", options);
    const [wanted, now] = [matcher(filter), Date.now()];
    for (const card of this.list()) if (this.isLearned(card.peerId) && isStale(card, now)) this.delete(card.peerId);
    return this.learn(peers, (card) => {
      if (!wanted(card)) throw unwanted(card.peerId, isStale(card, now) ? "it has expired" : "it was not asked for");
    });
  }

  /** Answers peer exchange requests. Give it to `serve` among `services`. */
  service(options: CatalogServiceOptions<PeerExchangeRequestMessage> = {}): MessageService {
    return answering("cultmesh.peer_exchange_request.v0", options, (request) => {
      if (!isText(request.verseId)) throw invalidField("verseId", "verseId is blank");
      const peers = this.find(pickOptions<PeerFilter>(request, FILTER_RULES));
      return { schemaVersion: "cultmesh.peer_exchange_response.v0", messageId: request.messageId, peers };
    });
  }
}
