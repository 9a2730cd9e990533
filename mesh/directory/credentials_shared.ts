/** What credentials and session tokens share. */

import { Buffer } from "node:buffer";

/** Why credentials or a token were refused. */
export type CredentialErrorCode =
  /** A secret, a field, a user id or a time that the caller gave cannot be used. */
  | "invalid_argument"
  /** A field is malformed, was changed, or was encrypted under another key. */
  | "undecryptable"
  /** A token is malformed, was changed, or was signed with another secret. */
  | "token_invalid"
  /** A token is past its expiry. */
  | "token_expired"
  /** A token's version is no longer its user's. */
  | "token_superseded";

/** A refusal of credentials or of a token. Its message never holds either. */
export class CredentialError extends Error {
  /** Always `"CredentialError"`. */
  override readonly name = "CredentialError";
  /** Why it was refused. */
  readonly code: CredentialErrorCode;

  /** Describes a refusal. */
  constructor(code: CredentialErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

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
