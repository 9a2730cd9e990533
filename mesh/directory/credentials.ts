/** Encrypts the fields of the sign-in messages as C#, TypeScript and Python do. */

import { Buffer } from "node:buffer";
import type {
  LoginMessage,
  LoginSuccessMessage,
  RegisterMessage,
  VerifyMessage,
} from "../../contracts/messages/credentials.ts";
import { CredentialError } from "../../error/credential.ts";
import { deriveKey, fromBase64Url, invalidArgument } from "./secrets.ts";

/** A message whose fields travel encrypted. */
export type CredentialMessage = LoginMessage | RegisterMessage | VerifyMessage | LoginSuccessMessage;

/** Such a message with its fields in clear. It has no nonce, so it cannot be sent by mistake. */
export type OpenCredentials<Version = CredentialMessage["schemaVersion"], Message = CredentialMessage> = Message extends
  { schemaVersion: Version } ? Omit<Message, "nonce"> : never;

const FIELDS = new Map([
  ["cultnet.login.v0", ["auth", "password"]],
  ["cultnet.register.v0", ["email", "password", "name"]],
  ["cultnet.verify.v0", ["session"]],
  ["cultnet.login_success.v0", ["session"]],
]);
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

async function mapFields(
  message: { schemaVersion: string },
  change: (value: unknown, field: string) => Promise<string>,
): Promise<Record<string, string>> {
  const { schemaVersion } = message;
  const fields = FIELDS.get(schemaVersion);
  if (!fields) throw invalidArgument("message", `one of ${[...FIELDS.keys()].join(", ")}`);
  const changed: Record<string, string> = { schemaVersion };
  for (const field of fields) changed[field] = await change((message as Record<string, unknown>)[field], field);
  return changed;
}

/**
 * Seals and opens sign-in messages with AES-256-GCM. All clients share the key, and upstream's format uses one nonce
 * for all fields of a message, so this keeps nothing secret: send credentials over `wss://`.
 */
export class CredentialCipher {
  readonly #key: Promise<CryptoKey>;

  /** Derives the key from what upstream calls the connection key. */
  constructor(key: string) {
    this.#key = deriveKey("key", key, "AES-GCM", ["encrypt", "decrypt"]);
  }

  /** Encrypts a message's fields under a fresh nonce. */
  async seal<Open extends OpenCredentials>(
    message: Open,
  ): Promise<Extract<CredentialMessage, { schemaVersion: Open["schemaVersion"] }>> {
    const iv = crypto.getRandomValues(new Uint8Array(NONCE_BYTES));
    const sealed = await mapFields(message, async (value, field) => {
      if (typeof value !== "string" || value === "") throw invalidArgument(field, "a string that is not empty");
      const bytes = Buffer.from(
        await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await this.#key, Buffer.from(value)),
      );
      // Web Crypto puts the tag last, and upstream puts it first.
      return Buffer.concat([bytes.subarray(-TAG_BYTES), bytes.subarray(0, -TAG_BYTES)]).toString("base64url");
    });
    return { ...sealed, nonce: Buffer.from(iv).toString("base64url") } as never;
  }

  /** Decrypts a message's fields. Rejects with a {@linkcode CredentialError} if any does not check out. */
  async open<Sealed extends CredentialMessage>(message: Sealed): Promise<OpenCredentials<Sealed["schemaVersion"]>> {
    const iv = fromBase64Url(message.nonce);
    return await mapFields(message, async (value, field) => {
      const refuse = (why: string): never => {
        throw new CredentialError("undecryptable", `Cannot decrypt ${field}: ${why}`);
      };
      if (iv?.length !== NONCE_BYTES) return refuse(`the nonce is not ${NONCE_BYTES} bytes of base64url`);
      const bytes = fromBase64Url(value);
      if (!bytes || bytes.length < TAG_BYTES) return refuse("it is not a tag and a ciphertext in base64url");
      const tagLast = Buffer.concat([bytes.subarray(TAG_BYTES), bytes.subarray(0, TAG_BYTES)]);
      const plain = await crypto.subtle.decrypt({ name: "AES-GCM", iv }, await this.#key, tagLast)
        .catch(() => refuse("it was changed, or encrypted under another key"));
      return Buffer.from(plain).toString();
    }) as never;
  }
}
