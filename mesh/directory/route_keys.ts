/** The P-256 keys and signatures of route certificates and session proofs, as CultMesh writes them. */

import { checkValue, invalidOption, type Rule, rule } from "../../internal/options.ts";

/** A public key: a root that clients trust, or the key with which a server proves itself. */
export interface RouteKey {
  /** Its name, by which certificates refer to it. */
  readonly keyId: string;
  /** Its x coordinate: 32 bytes in standard base64. */
  readonly x: string;
  /** Its y coordinate, likewise. */
  readonly y: string;
}

/** A key that can sign. Keep it secret. */
export interface PrivateRouteKey extends RouteKey {
  /** The secret: 32 bytes in standard base64. */
  readonly d: string;
}

const CURVE = { name: "ECDSA", namedCurve: "P-256" };
const ALGORITHM = { name: "ECDSA", hash: "SHA-256" };
/** What .NET takes for white space. */
const OUTER_SPACE = /^[\p{White_Space}]+|(?<![\p{White_Space}])[\p{White_Space}]+$/gu;

/** Trims text as .NET does, which signed fields are before they are signed. */
export function trimmed(text: string): string {
  return text.replace(OUTER_SPACE, "");
}

/** The bytes of standard base64, if there are exactly `length` of them. */
export function bytesOf(base64: unknown, length: number): Uint8Array<ArrayBuffer> | undefined {
  try {
    const bytes = Uint8Array.fromBase64(base64 as string, { lastChunkHandling: "strict" });
    return bytes.length === length ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/** Text that every runtime signs as it stands. */
export const SIGNABLE: Rule = rule(
  "text that is not blank, with no control characters and no space around it",
  (text) =>
    typeof text === "string" && text !== "" && trimmed(text) === text && text.isWellFormed() && !/\p{Cc}/u.test(text),
);

/** A {@linkcode RouteKey}. */
export const PUBLIC_KEY: Rule = rule("a key with a keyId, and x and y of 32 bytes in base64", (key) => {
  const { keyId, x, y } = Object(key);
  return SIGNABLE.accepts(keyId) && [x, y].every((part) => bytesOf(part, 32));
});

/** A {@linkcode PrivateRouteKey}. */
export const PRIVATE_KEY: Rule = rule(
  "a private key, as generateRouteKey and cultwire keygen make",
  (key) => PUBLIC_KEY.accepts(key) && bytesOf(Object(key).d, 32) !== undefined,
);

/** Makes a new key. Give others only its `keyId`, `x` and `y`. */
export async function generateRouteKey(keyId: string): Promise<PrivateRouteKey> {
  checkValue("keyId", keyId, SIGNABLE);
  const { privateKey } = await crypto.subtle.generateKey(CURVE, true, ["sign"]);
  const jwk = await crypto.subtle.exportKey("jwk", privateKey);
  const [x, y, d] = [jwk.x!, jwk.y!, jwk.d!].map((part) =>
    Uint8Array.fromBase64(part, { alphabet: "base64url" }).toBase64()
  );
  return { keyId, x, y, d };
}

/** What is signed: each field's UTF-8, after its length as four big-endian bytes. */
function transcript(fields: readonly string[]): Uint8Array<ArrayBuffer> {
  const parts = fields.map((field) => new TextEncoder().encode(field));
  const bytes = new Uint8Array(parts.reduce((total, { length }) => total + 4 + length, 0));
  let at = 0;
  for (const part of parts) {
    new DataView(bytes.buffer).setUint32(at, part.length);
    bytes.set(part, at + 4);
    at += 4 + part.length;
  }
  return bytes;
}

/** Whether `signature` is the key's, of these fields. A key or a signature that is malformed is simply not. */
export async function isSignedBy(
  { x, y }: Omit<RouteKey, "keyId">,
  fields: readonly string[],
  signature: string,
): Promise<boolean> {
  const [xBytes, yBytes, bytes] = [bytesOf(x, 32), bytesOf(y, 32), bytesOf(signature, 64)];
  if (!xBytes || !yBytes || !bytes) return false;
  return await crypto.subtle.importKey("raw", Uint8Array.of(4, ...xBytes, ...yBytes), CURVE, false, ["verify"])
    .then((key) => crypto.subtle.verify(ALGORITHM, key, bytes, transcript(fields))).catch(() => false);
}

/** Signs fields with one key. */
export type Signer = (fields: readonly string[]) => Promise<string>;

/** Makes a key's signer. It rejects if the key's parts do not belong together, naming `option`. */
export async function signerOf(option: string, key: PrivateRouteKey): Promise<Signer> {
  checkValue(option, key, PRIVATE_KEY);
  const [x, y, d] = [key.x, key.y, key.d].map((part) =>
    bytesOf(part, 32)!.toBase64({ alphabet: "base64url", omitPadding: true })
  );
  const imported = crypto.subtle.importKey("jwk", { kty: "EC", crv: "P-256", x, y, d }, CURVE, false, ["sign"]);
  const sign: Signer = async (fields) =>
    new Uint8Array(await crypto.subtle.sign(ALGORITHM, await imported, transcript(fields))).toBase64();
  if (await isSignedBy(key, [], await sign([]).catch(() => ""))) return sign;
  throw invalidOption(option, "a private key whose d belongs to its x and y");
}
