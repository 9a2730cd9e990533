/** How a `node:tls` client makes sure of its server. */

import type { X509Certificate } from "node:crypto";
import type { ConnectionOptions, DetailedPeerCertificate } from "node:tls";
import { nodeCrypto } from "./sha256.ts";

const MAX_CHAIN = 10;

/** The certificates in some PEM texts, each of which may hold several. */
export function parseCertificates(texts: readonly string[]): X509Certificate[] {
  const blocks = texts.join("\n").match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((block) => new (nodeCrypto().X509Certificate)(block));
}

/** Whether today lies within the certificate's dates. */
export function isCurrent({ validFrom, validTo }: X509Certificate): boolean {
  return Date.parse(validFrom) <= Date.now() && Date.now() <= Date.parse(validTo);
}

/**
 * Options of `tls.connect` that accept only a server which `trusted` vouches for, or the runtime's own authorities if
 * it is undefined. With `checksName` false, the certificate may be for any host.
 */
export function trustOptions(trusted: readonly string[] | undefined, checksName: boolean = true): ConnectionOptions {
  return {
    ca: trusted?.slice(),
    rejectUnauthorized: true,
    checkServerIdentity(host, peer): Error | undefined {
      try {
        if ("Deno" in globalThis) checkChain(peer as DetailedPeerCertificate, trusted && parseCertificates(trusted));
      } catch (error) {
        return error as Error;
      }
      return checksName ? globalThis.process.getBuiltinModule("node:tls").checkServerIdentity(host, peer) : undefined;
    },
  };
}

/**
 * Where Deno cannot parse a certificate, as with version 1, it compares names and checks no signature: neither the
 * issuer's nor the handshake's. So such a certificate proves nothing there, even if a trusted authority did sign it.
 */
function checkChain(peer: DetailedPeerCertificate, anchors: readonly X509Certificate[] | undefined): void {
  let presented: DetailedPeerCertificate | undefined = peer, below: X509Certificate | undefined;
  for (let depth = 0; presented?.raw && depth < MAX_CHAIN; depth++, presented = presented.issuerCertificate) {
    const certificate = new (nodeCrypto().X509Certificate)(presented.raw);
    if (!isVersion3(certificate.raw) && (anchors || !below)) {
      throw new Error("its certificate is of X.509 version 1, which Deno cannot verify; add a subjectAltName to it");
    }
    if (!anchors) return;
    if (!isCurrent(certificate)) throw new Error("its certificate has expired, or is not yet valid");
    if (below && !(certificate.ca && below.verify(certificate.publicKey))) break;
    const vouches = (anchor: X509Certificate): boolean =>
      anchor.fingerprint256 === certificate.fingerprint256 ||
      anchor.subject === certificate.issuer && certificate.verify(anchor.publicKey);
    if (anchors.some(vouches)) return;
    below = certificate;
  }
  throw new Error("no trusted authority signed its certificate");
}

/** The version is the first member within two sequences. */
function isVersion3(der: Uint8Array): boolean {
  let at = 0;
  for (let depth = 0; depth < 2; depth++) at += 2 + (der[at + 1] > 0x80 ? der[at + 1] - 0x80 : 0);
  return [0xa0, 3, 2, 1, 2].every((byte, index) => der[at + index] === byte);
}
