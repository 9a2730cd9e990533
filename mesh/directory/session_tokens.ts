/** Signed session tokens that upstream's runtimes can check, given the same secret. */

import { Buffer } from "node:buffer";
import { CredentialError } from "../../error/credential.ts";
import { checkOptions, is, rule } from "../../internal/options.ts";
import { deriveKey, fromBase64Url, invalidArgument } from "./secrets.ts";

/** What a token says. It is signed and not encrypted, so its holder can read this. */
export interface SessionClaims {
  /** A GUID in lower case with hyphens, as `crypto.randomUUID` and `c.guid` give. */
  readonly userId: string;
  /** The first moment at which it no longer holds. It is rounded down to a second. */
  readonly expiresAt: Date;
  /** Raising a user's version voids their older tokens. A token that has none reads as 0. */
  readonly version: number;
}

/** Options of {@linkcode SessionTokens.verify}. */
export interface VerifyTokenOptions {
  /** Gives a user's version now, or undefined for one who is unknown. It is asked only about a genuine, live token. */
  readonly currentVersion?: (userId: string) => number | undefined | Promise<number | undefined>;
  /** The time to judge the expiry by. By default it is now. */
  readonly at?: Date;
}

const LIFETIME_MS = 30 * 60 * 1000;
/** The last second that C# can hold. */
const MAX_EXPIRY = 253_402_300_799;
const MAX_TOKEN_CHARS = 256;
const GUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const PAYLOAD = /^([0-9a-f]{8})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{12})\|(\d{1,12})(?:\|(\d{1,16}))?$/;

/**
 * Issues and checks session tokens with HMAC-SHA-256.
 *
 * @example
 * ```ts
 * import { SessionTokens } from "@cultwire/core";
 *
 * const tokens = new SessionTokens("a long random secret that only servers have");
 * const token = await tokens.issue({ userId: crypto.randomUUID(), version: 3 });
 * console.log((await tokens.verify(token)).version); // 3
 * ```
 */
export class SessionTokens {
  readonly #key: Promise<CryptoKey>;

  /** Derives the key from a secret that only servers know. */
  constructor(secret: string) {
    this.#key = deriveKey("secret", secret, { name: "HMAC", hash: "SHA-256" }, ["sign", "verify"]);
  }

  /**
   * Signs a token, which by default lasts 30 minutes. Without a `version` it has the two parts to which upstream's
   * Rust and older TypeScript are limited.
   */
  async issue(claims: Partial<SessionClaims> & Pick<SessionClaims, "userId">): Promise<string> {
    checkOptions(claims, "issue the token", { userId: is.anything, version: is.anything, expiresAt: is.anything });
    const { userId, version, expiresAt = new Date(Date.now() + LIFETIME_MS) } = claims;
    if (typeof userId !== "string" || !GUID.test(userId)) {
      throw invalidArgument("userId", "a GUID in lower case with hyphens");
    }
    const expiry = expiresAt instanceof Date ? Math.floor(+expiresAt / 1000) : NaN;
    if (!(expiry >= 0 && expiry <= MAX_EXPIRY)) throw invalidArgument("expiresAt", "a Date from 1970 to 9999");
    if (version !== undefined && !(Number.isSafeInteger(version) && version >= 0)) {
      throw invalidArgument("version", "a whole number of 0 or more");
    }
    const payload = Buffer.from(`${userId.replaceAll("-", "")}|${expiry}${version === undefined ? "" : `|${version}`}`);
    const signature = Buffer.from(await crypto.subtle.sign("HMAC", await this.#key, payload));
    return `${payload.toString("base64url")}.${signature.toString("base64url")}`;
  }

  /** What a token says. Rejects with a {@linkcode CredentialError} unless it is genuine, live and current. */
  async verify(token: string, options: VerifyTokenOptions = {}): Promise<SessionClaims> {
    checkOptions(options, "verify the token", {
      currentVersion: is.function,
      at: rule("a Date", (at) => at instanceof Date),
    });
    const { currentVersion, at = new Date() } = options;
    const parts = typeof token === "string" && token.length <= MAX_TOKEN_CHARS ? token.split(".") : [];
    const [payload, signature] = parts.length === 2 ? parts.map(fromBase64Url) : [];
    const genuine = payload && signature && await crypto.subtle.verify("HMAC", await this.#key, signature, payload);
    const match = genuine && PAYLOAD.exec(payload.toString().toLowerCase());
    if (!match) throw new CredentialError("token_invalid", "Cannot accept the token: it is not one of ours");
    const userId = match.slice(1, 6).join("-");
    const [expiresAt, version] = [new Date(Number(match[6]) * 1000), Number(match[7] ?? 0)];
    if (!(at < expiresAt)) throw new CredentialError("token_expired", "Cannot accept the token: it has expired");
    if (currentVersion !== undefined && await currentVersion(userId) !== version) {
      throw new CredentialError("token_superseded", "Cannot accept the token: its version is not the user's");
    }
    return { userId, expiresAt, version };
  }
}
