import { CultwireError, nameErrorClass } from "../internal/errors.ts";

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
export class CredentialError extends CultwireError<CredentialErrorCode> {
  static {
    nameErrorClass(this, "CredentialError");
  }

  /** Always `"CredentialError"`. */
  declare readonly name: "CredentialError";
}
