/** What credentials and session tokens share. */

import { Buffer } from "node:buffer";
import { CredentialError } from "../../error/credential.ts";

/** The error for an argument that is not as it `must` be. */
export function invalidArgument(name: string, must: string): CredentialError {
  return new CredentialError("invalid_argument", `Cannot use this ${name}: it must be ${must}`);
}

/** The key that upstream derives from a secret, which is its SHA-256. */
export function deriveKey(
  name: string,
  secret: string,
  algorithm: AlgorithmIdentifier | HmacImportParams,
  usages: KeyUsage[],
): Promise<CryptoKey> {
  if (typeof secret !== "string" || !secret.trim()) throw invalidArgument(name, "text that is not blank");
  return crypto.subtle.digest("SHA-256", Buffer.from(secret))
    .then((digest) => crypto.subtle.importKey("raw", digest, algorithm, false, usages));
}

/** The bytes of unpadded base64url. Any other spelling gives undefined, so no two texts stand for the same bytes. */
export function fromBase64Url(text: unknown): Buffer<ArrayBuffer> | undefined {
  if (typeof text !== "string") return undefined;
  const bytes = Buffer.from(text, "base64url");
  return bytes.toString("base64url") === text ? bytes : undefined;
}
