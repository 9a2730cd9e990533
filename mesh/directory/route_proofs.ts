/** Route certificates, by which a root vouches for a server's key, and the proof that a server holds that key. */

import type { SessionAcceptedMessage, SessionOpenMessage } from "../../contracts/messages/session.ts";
import type { AuthorityRoute, RouteCertificate } from "../../contracts/messages/verse.ts";
import { DirectoryError } from "../../error/directory.ts";
import { checkOptions, checkValue, invalidOption, is, rule, type Rules } from "../../internal/options.ts";
import { quoted } from "../../internal/printable.ts";
import {
  isSignedBy,
  type PrivateRouteKey,
  PUBLIC_KEY,
  type RouteKey,
  SIGNABLE,
  signerOf,
  trimmed,
} from "./route_keys.ts";

/** The protocol of reads, writes, subscriptions and operations. */
export const DOCUMENTS_PROTOCOL = "cultmesh.documents.v1";

/** What {@linkcode certifyRoute} vouches for. */
export interface RouteTerms {
  /** The Verse. */
  readonly verseId: string;
  /** The server's `runtimeId`. */
  readonly authorityRuntimeId: string;
  /** The URL that clients dial, exactly as they are to write it. Beyond loopback it must be `wss://` or `quic://`. */
  readonly endpoint: string;
  /** The key with which the server proves itself. Only its public part is read. */
  readonly providerKey: RouteKey;
  /** The first moment at which it no longer holds. Nothing revokes a certificate sooner. */
  readonly expiresAt: Date;
  /** The first moment at which it holds. By default that is five minutes ago, since clients allow for no clock skew. */
  readonly issuedAt?: Date;
  /**
   * Clients try the lowest first.
   *
   * @default {0}
   */
  readonly priority?: number;
  /** A label that no other route of the server has. By default it is random. */
  readonly generation?: string;
}

/** Whom a client believes. With neither option it refuses every route. */
export interface RouteTrust {
  /**
   * The keys whose certificates it accepts.
   *
   * @default {[]}
   */
  readonly roots?: readonly RouteKey[];
  /**
   * Accepts a route to this machine's loopback even if it is unsigned or not encrypted.
   *
   * @default {false}
   */
  readonly localDevelopment?: boolean;
}

const MOMENT = rule("a Date from 1970 on", (date) => date instanceof Date && +date >= 0);
const TERMS_RULES: Rules<RouteTerms> = {
  verseId: SIGNABLE,
  authorityRuntimeId: SIGNABLE,
  endpoint: rule(
    "a wss:// or quic:// URL, or a loopback one",
    (url) => SIGNABLE.accepts(url) && (isEncrypted(url as string) || isLoopback(url as string)),
  ),
  providerKey: PUBLIC_KEY,
  expiresAt: MOMENT,
  issuedAt: MOMENT,
  priority: is.whole(0, 2 ** 31 - 1),
  generation: SIGNABLE,
};
const SKEW_MS = 5 * 60 * 1000;

/** The rules of {@linkcode RouteTrust}. */
export const TRUST_RULES: Rules<RouteTrust> = {
  roots: rule(
    `an array in which each item is ${PUBLIC_KEY.must}, and no keyId is repeated`,
    (keys) =>
      is.list(PUBLIC_KEY).accepts(keys) &&
      new Set((keys as RouteKey[]).map(({ keyId }) => keyId)).size === (keys as []).length,
  ),
  localDevelopment: is.boolean,
};

/** An endpoint's URL, unless it is spelt in a way that JavaScript would repair and C# refuse. */
function strictUrl(endpoint: string): URL | null {
  const host = /^[a-z][a-z\d+.-]*:\/\/([^/?#]+)/i.exec(endpoint)?.[1];
  return !host || endpoint.includes("\\") || /[^!-~]|\.(:\d*)?$/.test(host) ? null : URL.parse(endpoint);
}

function isEncrypted(endpoint: string): boolean {
  return /^(wss|https):$|quic/.test(strictUrl(endpoint)?.protocol ?? "");
}

/** It goes by the text alone. Upstream counts the name `loopback` too, which our resolver could send anywhere. */
function isLoopback(endpoint: string): boolean {
  return /^(localhost|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3}|\[::1\]|\[::ffff:7f00:1\])$/i.test(
    strictUrl(endpoint)?.hostname ?? "",
  );
}

/** A route's certificate, unless its signature is blank. */
export function certificateOf({ certificate }: AuthorityRoute): RouteCertificate | undefined {
  return certificate && trimmed(certificate.signature) ? certificate : undefined;
}

/** The generation by which a route is opened. */
export function generationOf({ authorityRuntimeId, endpoint, generation }: AuthorityRoute): string {
  return trimmed(generation) || `${trimmed(authorityRuntimeId)}@${trimmed(endpoint)}`;
}

function routeFields(
  verseId: string,
  route: AuthorityRoute,
  certificate: Omit<RouteCertificate, "signature">,
): string[] {
  const { providerKeyId, providerPublicKeyX, providerPublicKeyY, odinKeyId } = certificate;
  return [
    "gamecult.cultmesh.route-certificate.v1",
    verseId,
    ...[route.authorityRuntimeId, route.endpoint].map(trimmed),
    [...new Set(route.protocolIds.map(trimmed).filter(Boolean))].sort().join("\x1f"),
    String(route.priority),
    generationOf(route),
    ...[providerKeyId, providerPublicKeyX, providerPublicKeyY, odinKeyId].map(trimmed),
    ...[certificate.issuedAtUnixMilliseconds, certificate.expiresAtUnixMilliseconds].map(String),
  ];
}

/** What a server signs to answer this request on a route. */
export function sessionFields(open: SessionOpenMessage, { endpoint }: AuthorityRoute): string[] {
  const { clientNonce, messageId, sourceRuntimeId, verseId, authorityRuntimeId, protocolId, routeGeneration } = open;
  const parties = [sourceRuntimeId, verseId, authorityRuntimeId];
  return [
    "gamecult.cultmesh.session-proof.v1",
    clientNonce,
    messageId,
    ...parties,
    protocolId,
    trimmed(endpoint),
    routeGeneration,
  ];
}

/**
 * Signs a route with a root key. Give the result to `serve` among `verse.routes`, and the root's public part to clients.
 *
 * @example
 * ```ts
 * import { certifyRoute, generateRouteKey } from "@cultwire/core";
 *
 * const route = await certifyRoute(await generateRouteKey("studio-root"), {
 *   verseId: "harbour",
 *   authorityRuntimeId: "harbour-1",
 *   endpoint: "wss://harbour.example/mesh",
 *   providerKey: await generateRouteKey("harbour-1"),
 *   expiresAt: new Date(Date.now() + 30 * 86_400_000),
 * });
 * console.log(route.certificate?.odinKeyId); // studio-root
 * ```
 */
export async function certifyRoute(root: PrivateRouteKey, terms: RouteTerms): Promise<AuthorityRoute> {
  checkOptions(terms, "certify the route", TERMS_RULES);
  for (const name of ["verseId", "authorityRuntimeId", "endpoint", "providerKey", "expiresAt"] as const) {
    checkValue(name, terms?.[name], TERMS_RULES[name]);
  }
  const { verseId, authorityRuntimeId, endpoint, providerKey, expiresAt, priority = 0 } = terms;
  const { issuedAt = new Date(Date.now() - SKEW_MS), generation = crypto.randomUUID() } = terms;
  if (expiresAt <= issuedAt) throw invalidOption("expiresAt", "after issuedAt");
  const sign = await signerOf("root", root);
  const route = { authorityRuntimeId, endpoint, protocolIds: [DOCUMENTS_PROTOCOL], priority, generation };
  const certificate = {
    providerKeyId: providerKey.keyId,
    providerPublicKeyX: providerKey.x,
    providerPublicKeyY: providerKey.y,
    odinKeyId: root.keyId,
    issuedAtUnixMilliseconds: +issuedAt,
    expiresAtUnixMilliseconds: +expiresAt,
  };
  return { ...route, certificate: { ...certificate, signature: await sign(routeFields(verseId, route, certificate)) } };
}

/** Rejects with `untrusted_route` unless a client with this trust may dial the route at the time `now`. */
export async function verifyRoute(
  verseId: string,
  route: AuthorityRoute,
  trust: RouteTrust,
  now: number = Date.now(),
): Promise<void> {
  const refusal = (field: string, why: string): DirectoryError =>
    new DirectoryError("untrusted_route", `Cannot trust the route to ${quoted(route.endpoint)}: ${why}`, { field });
  const endpoint = trimmed(route.endpoint), certificate = certificateOf(route);
  const isLocal = trust.localDevelopment === true && isLoopback(endpoint);
  if (!certificate) {
    if (isLocal) return;
    throw refusal("certificate", "it has no certificate, which only localDevelopment allows, on loopback");
  }
  if (!isLocal && !isEncrypted(endpoint)) throw refusal("endpoint", "it is not wss:// or quic://");
  const root = trust.roots?.find(({ keyId }) => keyId === trimmed(certificate.odinKeyId));
  if (!root) throw refusal("odinKeyId", `its root ${quoted(certificate.odinKeyId)} is not among roots`);
  if (!(now >= certificate.issuedAtUnixMilliseconds)) throw refusal("issuedAt", "its certificate does not hold yet");
  if (!(now < certificate.expiresAtUnixMilliseconds)) throw refusal("expiresAt", "its certificate has expired");
  if (!await isSignedBy(root, routeFields(verseId, route, certificate), certificate.signature)) {
    throw refusal("signature", "its root did not sign it as it stands");
  }
}

/** Rejects with `unproven_authority` unless the answer accepts this very request, with the proof that the route asks for. */
export async function verifySession(
  route: AuthorityRoute,
  open: SessionOpenMessage,
  answer: SessionAcceptedMessage,
): Promise<void> {
  const refusal = (field: string, why: string): DirectoryError =>
    new DirectoryError("unproven_authority", `Cannot use the server at ${quoted(route.endpoint)}: ${why}`, { field });
  if (!answer.accepted) throw refusal("accepted", `it refused the session with ${quoted(answer.error ?? "no reason")}`);
  const other =
    (["messageId", "verseId", "authorityRuntimeId", "protocolId", "routeGeneration", "clientNonce"] as const)
      .find((term) => answer[term] !== open[term]);
  if (other) throw refusal(other, `it answered with another ${other}`);
  const certificate = certificateOf(route);
  if (!certificate) return;
  if (answer.providerKeyId !== trimmed(certificate.providerKeyId)) {
    throw refusal("providerKeyId", "it has another key than its certificate names");
  }
  const key = { x: trimmed(certificate.providerPublicKeyX), y: trimmed(certificate.providerPublicKeyY) };
  if (!await isSignedBy(key, sessionFields(open, route), answer.providerSignature)) {
    throw refusal("providerSignature", "its proof is not signed by the certified key");
  }
}
