/** RFC 6455's close codes, which also end a stream with channels and a QUIC connection. */

import { TransportError, type TransportErrorCode } from "../../error/transport.ts";
import type { ConnectionEnd } from "../connection_end.ts";

export const NORMAL = 1000, UNSUPPORTED_DATA = 1003, INVALID_DATA = 1007;
const GOING_AWAY = 1001, INTERNAL_ERROR = 1011;
/** The codes from 3000 are left to applications, and those from 4000 to private agreement. */
const FIRST_APPLICATION_CODE = 3000;

const FAILURES: readonly (readonly [closeCode: number, code: TransportErrorCode])[] = [
  [1002, "protocol_violation"],
  [UNSUPPORTED_DATA, "protocol_violation"],
  [INVALID_DATA, "protocol_violation"],
  [1008, "rejected"],
  [1009, "frame_too_large"],
];

/** What to tell the peer. The reason is cut at a whole character, to `maxBytes` of UTF-8. */
export function closeFrameOf(
  { byPeer, reason, error }: ConnectionEnd,
  maxBytes: number,
): [code: number, reason: Uint8Array] {
  const code = error ? FAILURES.find(([, known]) => known === error.code)?.[0] ?? INTERNAL_ERROR : NORMAL;
  const bytes = new Uint8Array(maxBytes);
  const { written } = new TextEncoder().encodeInto(byPeer ? "" : reason || (error?.code ?? ""), bytes);
  return [code, bytes.subarray(0, written)];
}

/** 1004 is reserved, and 1005, 1006 and 1015 only report what did not come in a frame. */
export function isSendableCode(code: number): boolean {
  return code >= NORMAL && code <= 1003 || code >= 1007 && code <= 1014 ||
    code >= FIRST_APPLICATION_CODE && code < 5000;
}

/** What the peer's code and reason mean. */
export function endOfClose(closeCode: number, reason: string): ConnectionEnd {
  if (closeCode === NORMAL || closeCode === GOING_AWAY || closeCode >= FIRST_APPLICATION_CODE) {
    return { byPeer: true, reason };
  }
  const code = FAILURES.find(([known]) => known === closeCode)?.[1] ?? "connection_lost";
  const message = `The peer ended the connection with code ${closeCode}`;
  return { byPeer: true, reason, error: new TransportError(code, message, { peerReason: reason }) };
}
