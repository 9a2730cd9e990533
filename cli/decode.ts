import type { JsonValue } from "../cache/codec/json_form.ts";
import { quoted } from "../internal/printable.ts";
import { CultNetMessageError, parseCultNetMessage } from "../contracts/message.ts";
import { TransportError } from "../error/transport.ts";
import { UnreadFrames } from "../transport/rudp/unread_frames.ts";
import { decodeRudpPacket, type RudpPacket } from "../transport/rudp/packet.ts";
import type { Run } from "./run.ts";
import { EXIT, Failure } from "./failure.ts";
import { operandText } from "./input.ts";
import { asBytes, expandedJson, payloadToJson, valuesIn } from "./payload.ts";

/** What some bytes turned out to be. `problem` says why a peer would refuse them. */
interface Explained {
  readonly kind: "packet" | "message" | "payload" | "sequence" | "fragment";
  readonly value: unknown;
  readonly problem?: string;
  readonly frames?: Explained[];
}

/** "CNR0", with which every packet starts. */
const PACKET_MAGIC = "434e5230";

/** Takes hex as Wireshark, `xxd -p`, C#'s `BitConverter` and array literals spell it. */
function parseHex(text: string): Uint8Array {
  const groups = text.split(/[\s,:-]+|\\x/).filter(Boolean)
    .map((group) => /^0x/i.test(group) ? group.slice(2).padStart(2, "0") : group);
  const bad = groups.find((group) => /[^\da-f]/i.test(group) || group.length % 2 === 1);
  if (bad === undefined && groups.length > 0) return Uint8Array.fromHex(groups.join(""));
  throw new Failure("usage", `Cannot decode: ${bad ? `${quoted(bad)} is not pairs of hex digits` : "there is no hex"}`);
}

/** Puts a `value` beside each payload that a message carries. */
function withPayloads(json: JsonValue): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json)) return json.map(withPayloads);
  const parts = Object.fromEntries(Object.entries(json).map(([name, part]) => [name, withPayloads(part)]));
  const base64 = json.payloadEncoding === "messagepack-base64"
    ? json.payload
    : json.payloadEncoding === "messagepack" && (json.payload as { $bytes?: JsonValue } | null)?.$bytes;
  try {
    return typeof base64 === "string" ? { ...parts, value: payloadToJson(Uint8Array.fromBase64(base64)) } : parts;
  } catch {
    return parts;
  }
}

/** The value is read without its contract, so that keys which this build lacks are shown too. */
function explainFrame(frame: Uint8Array): Explained {
  const value = payloadToJson(frame);
  try {
    parseCultNetMessage(frame);
    return { kind: "message", value: withPayloads(value) };
  } catch (error) {
    if (!(error instanceof CultNetMessageError)) throw error;
    return error.schemaVersion ? { kind: "message", value, problem: error.message } : { kind: "payload", value };
  }
}

function explainPacket({ payload, ...header }: RudpPacket): Explained {
  const packet = { kind: "packet", value: { ...header, payloadBytes: payload.length } } as const;
  if (payload.length === 0) return { ...packet, frames: [] };
  if (header.fragmentCount > 1) return { ...packet, frames: [{ kind: "fragment", value: asBytes(payload) }] };
  if (header.type !== "data") return { ...packet, value: { ...packet.value, text: new TextDecoder().decode(payload) } };
  const waiting = new UnreadFrames(Infinity);
  try {
    waiting.add({ channel: header.channel, payload, bundled: header.bundled ?? false });
  } catch (error) {
    if (!(error instanceof TransportError)) throw error;
    return { ...packet, frames: [], problem: error.message };
  }
  const frames: Explained[] = [];
  for (let frame; (frame = waiting.take());) frames.push(explainFrame(frame.payload));
  return { ...packet, frames };
}

function explain(bytes: Uint8Array): Explained {
  const packet = decodeRudpPacket(bytes);
  if (packet) return explainPacket(packet);
  if (bytes.subarray(0, 4).toHex() === PACKET_MAGIC) {
    throw new Failure("usage", "Cannot decode: it starts as a RUDP packet, but is cut short, too long or damaged");
  }
  const frame = explainFrame(bytes);
  if (frame.kind !== "payload") return frame;
  // Bytes that are nothing at all get the codec's error, which says where they go wrong.
  const values = valuesIn(bytes).map(expandedJson);
  return values.length === 1 ? { kind: "payload", value: values[0] } : { kind: "sequence", value: values };
}

/** `cultwire decode` */
export const run: Run = async (operands, { json }, terminal) => {
  const explained = explain(parseHex(await operandText(operands.join(" ") || "-")));
  await terminal.printJson(explained, !json);
  if ([explained, ...explained.frames ?? []].some(({ problem }) => problem)) return EXIT.no;
};
