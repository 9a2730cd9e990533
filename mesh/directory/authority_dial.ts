/** Connects to the first peer that holds a role. */

import { printable, quoted } from "../../internal/printable.ts";
import type { TransportDescriptor } from "../../contracts/messages/profile.ts";
import type { PeerCard } from "../../contracts/messages/verse.ts";
import { type ChannelNeeds, findTransport } from "../../transport/profile.ts";
import type { AuthorityNeed, LeaseCatalog } from "./authority_leases.ts";
import type { Client } from "../client/api.ts";
import { DIAL_RULES, type DialOptions } from "../client/options.ts";
import { dial } from "../client/dial.ts";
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
   * How long to wait for each peer's hello, when `channel` is set.
   *
   * @default {2000}
   */
  readonly helloTimeoutMs?: number;
}

/** A connection to an authorised peer. Disposing of it closes the client. */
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

/** Each dead endpoint can cost a whole `connectTimeoutMs`, and it is the peer who lists them. */
const MAX_ENDPOINTS = 8;

/**
 * Dials the peers that a lease authorises for a role, by id, and each one's first eight endpoints in order, until one
 * is usable. Rejects with a {@linkcode DirectoryError} if none is. The lease is not checked again afterwards.
 */
export async function dialAuthorised(
  peers: PeerCatalog,
  leases: LeaseCatalog,
  options: DialAuthorisedOptions,
): Promise<AuthorisedPeer> {
  checkOptions(options, "dial", RULES);
  const { verseId, role, shardId, channel, signal, helloTimeoutMs = 2000 } = options;
  checkTexts("need", { verseId, role });
  const cards = peers.find({ verseId }).filter((card) => leases.authorises(card, { role, shardId }));
  const wanted = `Cannot dial a ${quoted(role)} of ${quoted(verseId)}`;
  if (cards.length === 0) {
    throw new DirectoryError("no_authorised_peer", `${wanted}: no known peer holds a lease for it`);
  }

  async function shownTransport(client: Client): Promise<TransportDescriptor | undefined> {
    if (channel === undefined) return undefined;
    const { transportProfiles = [] } = await client.hello({ signal, timeoutMs: helloTimeoutMs });
    const transport = transportProfiles.map((profile) => findTransport(profile, channel)).find(Boolean);
    if (transport) return transport;
    throw new DirectoryError("channel_missing", `No profile of the peer shows the channel ${JSON.stringify(channel)}`);
  }

  const failures: Error[] = [];
  for (const card of cards) {
    for (const url of card.endpoints.slice(0, MAX_ENDPOINTS)) {
      // A lease can end while earlier attempts, or this one, take their time.
      if (!leases.authorises(card, { role, shardId })) break;
      let client: Client | undefined;
      try {
        const dialled = client = await dial(url, pickOptions<DialOptions>(options, DIAL_RULES));
        const transport = await shownTransport(client);
        if (!leases.authorises(card, { role, shardId })) {
          throw new DirectoryError("no_authorised_peer", `The lease of ${quoted(card.peerId)} ended while dialling`);
        }
        return { client, card, url, transport, [Symbol.asyncDispose]: () => dialled.close() };
      } catch (error) {
        await client?.close();
        signal?.throwIfAborted();
        failures.push(error as Error);
      }
    }
  }
  const last = printable(failures.at(-1)?.message ?? "none has an endpoint");
  const cause = new AggregateError(failures);
  throw new DirectoryError("no_usable_peer", `${wanted}: no authorised peer is usable (${last})`, { cause });
}
