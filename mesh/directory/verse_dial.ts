/** Connects to a Verse's authority, by way of a rendezvous that says where it is. */

import type { SessionOpenMessage } from "../../contracts/messages/session.ts";
import type { AuthorityRoute, VerseDescriptor } from "../../contracts/messages/verse.ts";
import { DirectoryError } from "../../error/directory.ts";
import { checkOptions, checkValue, is, pickOptions, type Rules } from "../../internal/options.ts";
import { quoted } from "../../internal/printable.ts";
import { connect } from "../../transport/open.ts";
import { CONNECT_RULES, type ConnectOptions } from "../../transport/options.ts";
import type { Client } from "../client/api.ts";
import { dialServers } from "../client/calls.ts";
import { ClientLink, expectAnswer } from "../client/link.ts";
import type { Route } from "../client/link_keeper.ts";
import { DIAL_RULES, type DialOptions } from "../client/options.ts";
import { startDeadline } from "../deadline.ts";
import { randomRuntimeId } from "../identity.ts";
import { firstUsable, MAX_ENDPOINTS } from "./first_usable.ts";
import { trimmed } from "./route_keys.ts";
import {
  DOCUMENTS_PROTOCOL,
  generationOf,
  type RouteTrust,
  TRUST_RULES,
  verifyRoute,
  verifySession,
} from "./route_proofs.ts";

/** Options of {@linkcode dialVerse}. Those of `dial` apply to the authority. */
export interface DialVerseOptions extends DialOptions, RouteTrust {
  /** The Verse. */
  readonly verseId: string;
  /** The authority. By default it is whichever of the Verse's has the first route that can be trusted and reached. */
  readonly authorityRuntimeId?: string;
  /** How to connect to a rendezvous. By default it shares only `trustedCerts`, and so learns no key or header. */
  readonly rendezvous?: ConnectOptions;
  /**
   * How long to wait for the rendezvous's answer, and for the authority's proof.
   *
   * @default {5000}
   */
  readonly answerTimeoutMs?: number;
}

/** The options with their defaults, and the signal of one attempt. */
type Search = DialVerseOptions & Required<Pick<DialVerseOptions, "runtimeId" | "answerTimeoutMs">>;

const RULES: Rules<DialVerseOptions> = {
  ...DIAL_RULES,
  ...TRUST_RULES,
  verseId: is.text,
  authorityRuntimeId: is.text,
  rendezvous: is.object,
  answerTimeoutMs: is.timeout,
};
/** Checking a route costs far less than dialling it. */
const MAX_ROUTES_CHECKED = 256;

/** A Verse's routes. An older rendezvous lists none, and its one authority is at the discovery endpoints. */
function routesOf({ authorityRoutes, authorityRuntimeIds, discoveryEndpoints }: VerseDescriptor): AuthorityRoute[] {
  if (authorityRoutes.length > 0 || authorityRuntimeIds.length !== 1) return authorityRoutes;
  const [authorityRuntimeId] = authorityRuntimeIds;
  return discoveryEndpoints.map((endpoint) => ({
    authorityRuntimeId,
    endpoint,
    protocolIds: [],
    priority: 0,
    generation: "",
  }));
}

/** Asks a rendezvous for the routes that could serve, best first. */
async function lookUp(url: string, search: Search): Promise<AuthorityRoute[]> {
  const { verseId, authorityRuntimeId, trustedCerts, connectTimeoutMs, signal } = search;
  const connection = await connect(url, { trustedCerts, connectTimeoutMs, ...search.rendezvous, signal });
  const link = new ClientLink(url, connection, () => {});
  // No hello is sent, so an error with no id is about the request.
  link.requests.helloAnswered();
  const answer = await link.read(
    (messageId) => ({ schemaVersion: "cultmesh.verse_catalog_request.v0", messageId, verseIds: [verseId] }),
    startDeadline(search.answerTimeoutMs, signal),
  ).then(async (answer) => (await link.close(), answer)).finally(() => connection.abort());
  const routes = expectAnswer(answer, "cultmesh.verse_catalog_response.v0").verses
    .filter((verse) => verse.verseId === verseId).flatMap(routesOf)
    .filter((route) => trimmed(route.authorityRuntimeId) === (authorityRuntimeId ?? trimmed(route.authorityRuntimeId)))
    .filter(({ protocolIds }) =>
      protocolIds.length === 0 || protocolIds.some((id) => trimmed(id) === DOCUMENTS_PROTOCOL)
    );
  if (routes.length > 0) return routes.sort((a, b) => a.priority - b.priority).slice(0, MAX_ROUTES_CHECKED);
  throw new DirectoryError("no_authorised_peer", `The rendezvous at ${quoted(url)} lists no route to it`);
}

/** The checks that the server at a trusted route must pass. */
function toProve(route: AuthorityRoute, { verseId, runtimeId, answerTimeoutMs, signal }: Search): Route {
  const authorityRuntimeId = trimmed(route.authorityRuntimeId);
  async function openSession(link: ClientLink): Promise<void> {
    const open: SessionOpenMessage = {
      schemaVersion: "cultmesh.session_open.v2",
      messageId: crypto.randomUUID(),
      sourceRuntimeId: runtimeId,
      verseId,
      authorityRuntimeId,
      protocolId: DOCUMENTS_PROTOCOL,
      routeGeneration: generationOf(route),
      clientNonce: crypto.getRandomValues(new Uint8Array(32)).toBase64(),
    };
    const answer = await link.read(() => open, startDeadline(answerTimeoutMs, signal), open.messageId);
    await verifySession(route, open, expectAnswer(answer, "cultmesh.session_accepted.v2"));
    link.authorityRuntimeId = authorityRuntimeId;
  }
  return {
    url: trimmed(route.endpoint),
    prove: openSession,
    // C# leaves hello unanswered. Once a later request is answered, it is plain whether this server does too.
    confirm: (link) => Promise.race([link.hello, openSession(link)]).then(() => {}),
  };
}

/**
 * Connects to an authority of a Verse. It asks each rendezvous in turn for the routes, dials only one that `roots`
 * vouch for, and sends nothing until the server there has proved that it holds the certified key. A lost link is
 * made again in the same way.
 *
 * @example
 * ```ts
 * import { dialVerse, memoryStore, openCache, serve } from "@cultwire/core";
 *
 * await using cache = await openCache(memoryStore(), { documents: [] });
 * await using server = await serve(cache, { runtimeId: "harbour-1", verse: { verseId: "harbour" } });
 * await using client = await dialVerse(server.urls, { verseId: "harbour", localDevelopment: true });
 * console.log((await client.hello()).runtimeId); // harbour-1
 * ```
 *
 * @throws {DirectoryError} `no_usable_peer`, whose `cause.errors` say what was wrong with each rendezvous and route.
 */
export async function dialVerse(rendezvous: string | readonly string[], options: DialVerseOptions): Promise<Client> {
  checkOptions(options, "dial the Verse", RULES);
  checkOptions(options?.rendezvous, "dial the rendezvous", CONNECT_RULES);
  const urls = checkValue("rendezvous", [rendezvous].flat(), is.list(is.text));
  const verseId = checkValue("verseId", options?.verseId, is.text), wanted = `the Verse ${quoted(verseId)}`;
  const { runtimeId = randomRuntimeId(), answerTimeoutMs = 5000 } = options;
  return await dialServers(
    (open, signal) => {
      const search = { ...options, runtimeId, answerTimeoutMs, signal };
      return firstUsable(
        wanted,
        urls.map((url) => async () => {
          let dialled = 0;
          const routes = (await lookUp(url, search)).values().filter(() => dialled < MAX_ENDPOINTS);
          return await firstUsable(
            wanted,
            routes.map((route) => async () => {
              await verifyRoute(verseId, route, options);
              dialled++;
              return await open(toProve(route, search));
            }),
            signal,
          );
        }),
        signal,
      );
    },
    { ...pickOptions<DialOptions>(options, DIAL_RULES), runtimeId },
    connect,
  );
}
