import assert from "node:assert/strict";
import { decodeRudpPacket, type RudpPacket, RudpSession, type RudpSessionOptions } from "../../transport/mod.ts";

/** The sequences of the Connect and the Accept in {@linkcode openServer}. */
export const CONNECT_SEQUENCE = 100, ACCEPT_SEQUENCE = 5000;
/** The first sequences of the Data that it receives and sends. */
export const FIRST_IN = CONNECT_SEQUENCE + 1, FIRST_OUT = ACCEPT_SEQUENCE + 1;

const PLAIN = { fastMode: false, bundled: false, cumulative: false, moreFollows: false };

/** Whether a packet shows nothing of the fast mode. */
export function isPlain(packet: RudpPacket): boolean {
  return Object.keys(PLAIN).every((field) => !packet[field as keyof typeof PLAIN]);
}

/** UTF-8 bytes. */
export function utf8(text: string): Uint8Array {
  return new TextEncoder().encode(text);
}

/** UTF-8 text. */
export function textOf(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes);
}

/** A control packet for the default service, with `fields` changed. */
export function packet(type: RudpPacket["type"], fields: Partial<RudpPacket> = {}): RudpPacket {
  const reliable = type === "connect" || type === "accept";
  const numbers = { sequence: 0, ack: 0, ackMask: 0, fragmentId: 0, fragmentIndex: 0, fragmentCount: 0 };
  const flags = { reliable, ordered: reliable, sequenced: false, ...PLAIN };
  return { type, connectionId: 0x43554c54, channel: "control", payload: utf8(""), ...flags, ...numbers, ...fields };
}

/** A reliable ordered Data packet on `schema`, with `fields` changed. */
export function data(sequence: number, fields: Partial<RudpPacket> = {}): RudpPacket {
  return packet("data", { reliable: true, ordered: true, channel: "schema", sequence, ...fields });
}

/** Every packet that the session sends at `now`. */
export function takePackets(session: RudpSession, now: number): RudpPacket[] {
  const packets: RudpPacket[] = [];
  for (let datagram; (datagram = session.takeDatagram(now));) {
    packets.push(decodeRudpPacket(datagram) ?? assert.fail("The session sent a malformed datagram"));
  }
  return packets;
}

/** Every frame that the session has delivered, as text. */
export function takeTexts(session: RudpSession): string[] {
  const texts: string[] = [];
  for (let frame; (frame = session.takeFrame());) texts.push(textOf(frame.payload));
  return texts;
}

/** The sequences that the packets acknowledge, in ascending order. */
export function acknowledgedBy(packets: RudpPacket[]): number[] {
  const named = packets.filter(({ ack }) => ack !== 0).flatMap(({ ack, ackMask }) => {
    const below = Array.from({ length: 32 }, (_, bit) => ack - 1 - bit);
    return [ack, ...below.filter((_, bit) => (ackMask >>> bit) & 1)];
  });
  return [...new Set(named)].sort((a, b) => a - b);
}

/** A server session whose handshake finished at time 0, for a test to play the client against. It is plain by default. */
export function openServer(options: RudpSessionOptions = {}, sequence: number = CONNECT_SEQUENCE): RudpSession {
  const { initialSequence = ACCEPT_SEQUENCE } = options;
  const connect = packet("connect", { sequence, fastMode: options.fastMode });
  const session = RudpSession.accept(connect, 0, { ...options, initialSequence });
  takePackets(session, 0);
  session.receive(packet("ack", { ack: initialSequence }), 0);
  return session;
}
