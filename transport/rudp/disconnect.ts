import { TransportError, type TransportErrorCode } from "../../error/transport.ts";
import type { ConnectionEnd } from "../connection_end.ts";
import type { RudpPacket } from "./packet.ts";

/** Only its reason tells a failure's Disconnect from an orderly one. The first two are the ones that upstream sends. */
const FAILURE_REASONS = new Map<TransportErrorCode, string>([
  ["timeout", "session timed out"],
  ["protocol_violation", "session refused a packet"],
  ["stalled", "session stalled"],
  // A `close` that gave up. The peer reads it as the entry above.
  ["closed", "session stalled"],
  ["frame_too_large", "frame too large"],
  ["rejected", "listener is full"],
]);

/** The ending for a failure found at this end. Its reason is empty if there is no point in telling the peer. */
export function endingOfFailure(error: TransportError): ConnectionEnd {
  return { byPeer: false, reason: FAILURE_REASONS.get(error.code) ?? "", error };
}

/** The ending that the peer's Disconnect brings. One that answers a Connect is a rejection, whatever it says. */
export function endingOfDisconnect(disconnect: RudpPacket, answersConnect: boolean): ConnectionEnd {
  const reason = new TextDecoder().decode(disconnect.payload);
  const code = answersConnect ? "rejected" : [...FAILURE_REASONS].find(([, known]) => known === reason)?.[0];
  const message = `The peer ${code === "rejected" ? "rejected" : "ended"} the connection`;
  return { byPeer: true, reason, error: code && new TransportError(code, message, { peerReason: reason }) };
}
