/** Makes a server the authority of a Verse, and its own rendezvous. */

import type { CultNetMessage } from "../../contracts/message.ts";
import type { SessionOpenMessage } from "../../contracts/messages/session.ts";
import {
  type AuthorityRoute,
  Verse,
  type VerseCatalogRequestMessage,
  type VerseDescriptor,
} from "../../contracts/messages/verse.ts";
import { isText } from "../../contracts/write_rules.ts";
import { encodeEntry } from "../../error/directory.ts";
import { checkOptions, checkValue, invalidOption, is, type Rules } from "../../internal/options.ts";
import { quoted } from "../../internal/printable.ts";
import { sha256 } from "../../internal/sha256.ts";
import type { MessageService, ServiceSession } from "../message_service.ts";
import { bytesOf, PRIVATE_KEY, type PrivateRouteKey, SIGNABLE, type Signer, signerOf } from "./route_keys.ts";
import { certificateOf, DOCUMENTS_PROTOCOL, sessionFields } from "./route_proofs.ts";

/** The Verse of which a server is an authority. */
export interface VerseOptions extends Partial<Pick<VerseDescriptor, "displayName" | "description" | "authorityModel">> {
  /** Its id, which clients name beside the server's `runtimeId`. */
  readonly verseId: string;
  /** Equal for Verses with the same rules. By default it is the hash of the id. */
  readonly rulesHash?: string;
  /**
   * Where clients are to dial, from `certifyRoute`. A function is asked at each request, so it can renew them. By
   * default each address that is listened on has an unsigned route, which clients take in local development only.
   */
  readonly routes?: readonly AuthorityRoute[] | (() => readonly AuthorityRoute[] | Promise<readonly AuthorityRoute[]>);
  /** The key that the routes' certificates name. */
  readonly key?: PrivateRouteKey;
}

const RULES: Rules<VerseOptions> = {
  verseId: SIGNABLE,
  displayName: is.text,
  description: is.text,
  authorityModel: is.text,
  rulesHash: is.text,
  routes: is.either(is.list(is.object), is.function),
  key: PRIVATE_KEY,
};
/** What C# asks a rendezvous for. */
const TRANSPORT_VERSION = "cultmesh.v0";
/** C# keeps a catalog this long, and dials its routes even after they have been replaced. */
const CATALOG_LIFE_MS = 5 * 60 * 1000;
const CATALOG_REQUEST = "cultmesh.verse_catalog_request.v0";

/** A listener's URL as a client on this machine writes it: with the host that was asked for, and the real port. */
function localEndpoint(asked: string, bound: string): string {
  const url = new URL(bound), { hostname } = new URL(asked);
  const host = { "0.0.0.0": "127.0.0.1", "[::]": "[::1]" }[hostname] ?? hostname;
  return bound.replace(url.hostname, () => host);
}

/** Answers Verse catalog requests and `session_open` for one server. */
export class VerseHost implements MessageService {
  readonly versions: readonly string[] = [CATALOG_REQUEST, "cultmesh.session_open.v2"];
  /** It says only where the server is, and clients need that before they can say who they are. */
  readonly guarded = true;
  readonly beforeAuthentication = true;
  readonly #hasOtherCatalog: boolean;
  /** The routes that clients may still hold, by generation. */
  readonly #listed = new Map<string, { readonly route: AuthorityRoute; readonly at: number }>();
  readonly #sources = new WeakMap<ServiceSession, string>();
  #unsigned: AuthorityRoute[] = [];
  #sign: Signer | undefined;

  constructor(readonly options: VerseOptions, readonly runtimeId: string, others: readonly MessageService[]) {
    checkOptions(options, "serve the Verse", RULES);
    checkValue("verseId", options.verseId, SIGNABLE);
    checkValue("runtimeId", runtimeId, SIGNABLE);
    this.#hasOtherCatalog = others.some(({ versions }) => versions.includes(CATALOG_REQUEST));
  }

  /** Learns where the server listens, and rejects if clients could not use the routes. */
  async start(asked: readonly string[], bound: readonly string[]): Promise<void> {
    const { options: { key, routes }, runtimeId: authorityRuntimeId } = this;
    this.#unsigned = bound.map((url, index) => localEndpoint(asked[index], url)).map((endpoint) => {
      // A browser dials only the first route.
      const priority = endpoint.startsWith("ws") ? 0 : 1, generation = `${authorityRuntimeId}@${endpoint}`;
      return { authorityRuntimeId, endpoint, protocolIds: [DOCUMENTS_PROTOCOL], priority, generation };
    });
    this.#sign = key && await signerOf("key", key);
    if (typeof routes === "function") return;
    const { authorityRoutes } = await this.#describe();
    if (
      authorityRoutes.every(({ certificate }) => certificate && certificate.expiresAtUnixMilliseconds <= Date.now())
    ) {
      throw invalidOption("routes", "one or more routes, of which at least one has not expired");
    }
  }

  /** A catalog that the host serves too answers every request but those for this Verse alone. */
  accepts(message: CultNetMessage): boolean {
    if (message.schemaVersion !== CATALOG_REQUEST || !this.#hasOtherCatalog) return true;
    return message.verseIds?.length === 1 && message.verseIds[0] === this.options.verseId;
  }

  async handle(message: VerseCatalogRequestMessage | SessionOpenMessage, session: ServiceSession): Promise<void> {
    const verse = await this.#describe();
    if (message.schemaVersion !== CATALOG_REQUEST) return await this.#open(message, session);
    const { messageId, verseIds, transportVersion = "" } = message;
    const isWanted = (!verseIds?.length || verseIds.includes(verse.verseId)) &&
      (!isText(transportVersion) || transportVersion === TRANSPORT_VERSION);
    session.send({ schemaVersion: "cultmesh.verse_catalog_response.v0", messageId, verses: isWanted ? [verse] : [] });
  }

  /** The Verse with its routes as they are now, which it notes as listed. */
  async #describe(): Promise<VerseDescriptor> {
    const { verseId, displayName = verseId, description, authorityModel = "OperatorCluster", routes } = this.options;
    const authorityRoutes = [...typeof routes === "function" ? await routes() : routes ?? this.#unsigned];
    const { rulesHash = sha256(verseId) } = this.options;
    const lists = { compatibleVerseIds: [], requiredPluginIds: [], optionalPluginIds: [] };
    const verse = {
      verseId,
      displayName,
      description,
      authorityModel,
      compatibility: { transportVersion: TRANSPORT_VERSION, rulesHash, ...lists },
      discoveryEndpoints: [...new Set(authorityRoutes.map(({ endpoint }) => endpoint))],
      authorityRuntimeIds: [this.runtimeId],
      authorityRoutes,
    };
    encodeEntry(Verse, verse);
    this.#check(authorityRoutes);
    const now = Date.now();
    for (const [generation, { at }] of this.#listed) if (now - at > CATALOG_LIFE_MS) this.#listed.delete(generation);
    for (const route of authorityRoutes) this.#listed.set(route.generation, { route, at: now });
    return verse;
  }

  #check(routes: readonly AuthorityRoute[]): void {
    const { key } = this.options;
    if (new Set(routes.map(({ generation }) => generation)).size < routes.length) {
      throw invalidOption("routes", "routes that each have a generation of their own");
    }
    for (const route of routes) {
      if (route.authorityRuntimeId !== this.runtimeId) {
        throw invalidOption("runtimeId", `${quoted(route.authorityRuntimeId)}, as its route says`);
      }
      const named = certificateOf(route);
      if (
        named &&
        (named.providerKeyId !== key?.keyId || named.providerPublicKeyX !== key.x || named.providerPublicKeyY !== key.y)
      ) {
        throw invalidOption("key", `the private key ${quoted(named.providerKeyId)} that the route's certificate names`);
      }
    }
  }

  /** Upstream's code for the first thing that is wrong with a request, in its order. */
  #refusal(open: SessionOpenMessage, session: ServiceSession): string | undefined {
    if (!isText(open.messageId)) return "session-message-id-required";
    if (!isText(open.sourceRuntimeId)) return "source-runtime-id-required";
    if (!bytesOf(open.clientNonce, 32)) return "client-nonce-invalid";
    if (open.authorityRuntimeId !== this.runtimeId) return "target-runtime-mismatch";
    if (open.verseId !== this.options.verseId) return "verse-not-served";
    if (open.protocolId !== DOCUMENTS_PROTOCOL) return "protocol-not-served";
    if (!this.#listed.has(open.routeGeneration)) return "route-generation-not-served";
    if (this.#sources.getOrInsert(session, open.sourceRuntimeId) !== open.sourceRuntimeId) {
      return "session-source-runtime-rebind-forbidden";
    }
  }

  async #open(open: SessionOpenMessage, session: ServiceSession): Promise<void> {
    const error = this.#refusal(open, session);
    const route = error ? undefined : this.#listed.get(open.routeGeneration)!.route;
    const providerKeyId = (route && certificateOf(route)?.providerKeyId) ?? "";
    const providerSignature = providerKeyId && await this.#sign!(sessionFields(open, route!));
    const { sourceRuntimeId: _, ...echoed } = open;
    const proof = { authorityRuntimeId: this.runtimeId, providerKeyId, providerSignature };
    session.send({ ...echoed, schemaVersion: "cultmesh.session_accepted.v2", accepted: !error, ...proof, error });
  }
}
