/** Connects to the first peer that holds a role. */

import { quoted } from "../../internal/printable.ts";
import type { TransportDescriptor } from "../../contracts/messages/profile.ts";
import type { PeerCard } from "../../contracts/messages/verse.ts";
import { type ChannelNeeds, findTransport } from "../../transport/profile.ts";
import type { AuthorityNeed, LeaseCatalog } from "./authority_leases.ts";
import type { Client } from "../client/api.ts";
import { DIAL_RULES, type DialOptions } from "../client/options.ts";
import { connect } from "../../transport/open.ts";
import { dialServers } from "../client/calls.ts";
import type { ClientLink } from "../client/link.ts";
import { beforeDeadline, type Deadline, startDeadline } from "../deadline.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { firstUsable, MAX_ENDPOINTS } from "./first_usable.ts";
import { checkOptions, is, pickOptions, type Rules } from "../../internal/options.ts";
import { checkTexts, DirectoryError } from "../../error/directory.ts";
import type { PeerCatalog } from "./peer_catalog.ts";

/** Options of {@linkcode dialAuthorised}, which takes those of `dial` too. */
export interface DialAuthorisedOptions extends DialOptions, AuthorityNeed {
  /** The Verse in which the peer must hold the role. */
  readonly verseId: string;
  /** A channel, such as `"realtime"`, that a profile in the peer's hello must show. Without it no hello is needed. */
  readonly channel?: string | ChannelNeeds;
  /**
   * How long to wait for each peer to show that it answers, or with `channel` for its hello.
   *
   * @default {2000}
   */
  readonly helloTimeoutMs?: number;
}

/** A connection to an authorised peer, and whom it reached last. Disposing of it closes the client. */
export interface AuthorisedPeer extends AsyncDisposable {
  /** The connection. */
  readonly client: Client;
  /** The peer's card. */
  readonly card: PeerCard;
  /** The endpoint that answered. */
  readonly url: string;
  /** The transport in its profile that shows `channel`, if one was asked for. It may not be the one at `url`. */
  readonly transport: TransportDescriptor | undefined;
}

const RULES: Rules<DialAuthorisedOptions> = {
  ...DIAL_RULES,
  verseId: is.string,
  role: is.string,
  shardId: is.string,
  channel: is.either(is.text, is.object),
  helloTimeoutMs: is.count,
};

const SECRETS = ["connectionKey", "headers", "token"];

/** Waits for any sign that a CultNet server is there. Some never send hello, so it asks something too. */
function answers(link: ClientLink, deadline: Deadline): Promise<unknown> {
  const question = { schemaVersion: "cultnet.schema_catalog_request.v0", includeSchemaJson: false } as const;
  const answer = link.read((messageId) => ({ ...question, messageId, schemaIds: ["cultwire.none"] }), deadline);
  return Promise.race([link.hello, answer]).catch((error) => {
    if (!(error instanceof CultNetPeerError || error?.cause instanceof CultNetPeerError)) throw error;
  });
}

async function shownTransport(
  link: ClientLink,
  channel: string | ChannelNeeds,
  deadline: Deadline,
): Promise<TransportDescriptor> {
  const { transportProfiles = [] } = await beforeDeadline(deadline, link.hello);
  const transport = transportProfiles.map((profile) => findTransport(profile, channel)).find(Boolean);
  if (transport) return transport;
  throw new DirectoryError("channel_missing", `No profile of the peer shows the channel ${JSON.stringify(channel)}`);
}

/**
 * Dials the peers that a lease authorises for a role, by id, and each one's first eight endpoints in order, until one
 * answers. Rejects with a {@linkcode DirectoryError} if none does. The link ends when its lease does, and a lost link
 * is made again from the catalogs as they are then.
 */
export async function dialAuthorised(
  peers: PeerCatalog,
  leases: LeaseCatalog,
  options: DialAuthorisedOptions,
): Promise<AuthorisedPeer> {
  checkOptions(options, "dial", RULES);
  const { verseId, role, shardId, channel, helloTimeoutMs = 2000 } = options;
  checkTexts("need", { verseId, role });
  const wanted = `a ${quoted(role)} of ${quoted(verseId)}`;
  // A card that goes stale says nothing against a peer that has been reached.
  const holdsLease = (card: PeerCard): boolean =>
    leases.authorises({ ...card, expiresAt: undefined }, { role, shardId });
  const hasSecret = Object.entries(options).some(([name, value]) => SECRETS.includes(name) && value !== undefined);
  const found = {} as Pick<AuthorisedPeer, "card" | "url" | "transport">;

  async function confirm(link: ClientLink, card: PeerCard, signal: AbortSignal | undefined): Promise<void> {
    const deadline = startDeadline(helloTimeoutMs, signal);
    const transport = channel ? await shownTransport(link, channel, deadline) : void await answers(link, deadline);
    if (!holdsLease(card)) {
      throw new DirectoryError("no_authorised_peer", `The lease of ${quoted(card.peerId)} ended while dialling`);
    }
    const watching = leases.watch(() => holdsLease(card) || link.connection.abort());
    link.receiving.finally(() => watching[Symbol.dispose]());
    Object.assign(found, { card, url: link.url, transport });
  }

  const client = await dialServers(
    async (open, signal) => {
      const leased = peers.find({ verseId }).filter(holdsLease);
      // Whoever sent a card chose its endpoints.
      const cards = leased.filter(({ peerId }) => !(hasSecret && peers.isLearned(peerId)));
      if (cards.length === 0) {
        const why = leased.length > 0
          ? "a key, token or header is not sent where a pulled card says; put the card yourself if you trust it"
          : "no known peer holds a lease for it";
        throw new DirectoryError("no_authorised_peer", `Cannot dial ${wanted}: ${why}`);
      }
      // A lease can end while earlier attempts take their time.
      const attempts = cards.values().flatMap((card) =>
        card.endpoints.values().take(MAX_ENDPOINTS).filter(() => holdsLease(card))
          .map((url) => () => open({ url, confirm: (link) => confirm(link, card, signal) }))
      );
      return await firstUsable(wanted, attempts, signal);
    },
    pickOptions<DialOptions>(options, DIAL_RULES),
    connect,
  );
  return Object.assign(found, { client, [Symbol.asyncDispose]: () => client.close() });
}
