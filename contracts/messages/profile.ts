/** How a runtime describes the ways to reach it. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { message, optional, type Versioned } from "./shared_slots.ts";
import { between, listed, text, texts, type Unlisted } from "../write_rules.ts";

/** One channel of a transport, and what it promises. */
export interface TransportChannel {
  /** The name that frames are sent under. */
  channelId: string;
  /** Whether a lost frame is sent again. */
  delivery: "reliable" | "unreliable" | Unlisted;
  /** `sequenced` drops a frame that a later one overtook. */
  ordering: "ordered" | "unordered" | "sequenced" | Unlisted;
  /** The largest frame. */
  maxPayloadBytes?: number;
  /** The size at which frames are split. */
  maxFragmentBytes?: number;
  /** How many packets may await their acknowledgement. */
  maxPendingReliablePackets?: number;
}

/** How long to wait between attempts to reconnect. */
export interface ReconnectPolicy extends Versioned<"cultnet.reconnect_policy.v0"> {
  /** Its name, usually `default`. */
  policyId: string;
  /** The first wait, which each attempt doubles. */
  baseDelayMs: number;
  /** The longest wait, before jitter. */
  maxDelayMs: number;
  /** The most that is added to a wait at random. */
  maxJitterMs: number;
  /** When to give up. Unset means never. */
  maxAttempts?: number;
}

/** One way to reach a runtime. */
export interface TransportDescriptor {
  /** Its name within the profile. */
  transportId: string;
  /** What is spoken there. */
  protocol: "tcp_framed" | "litenetlib" | "websocket" | "rudp" | Unlisted;
  /** The name or address to dial. */
  host?: string;
  /** From 1 to 65535. */
  port?: number;
  /** The path of a WebSocket. */
  path?: string;
  /** The multicast group on which it answers probes. */
  discoveryGroup?: string;
  /** The message encodings that it carries. */
  wireContracts?: string[];
  /** How its clients should reconnect. */
  reconnectPolicy?: ReconnectPolicy;
  /** What it carries. */
  channels: TransportChannel[];
}

/** The transports that a runtime offers. */
export interface TransportProfile extends Versioned<"cultnet.transport_profile.v0"> {
  /** Whose they are. */
  runtimeId: string;
  /** The ways to reach it. */
  transports: TransportDescriptor[];
}

const positive = between(1);
const milliseconds = between(0);

/** A TCP or UDP port. */
export const port: Codec<number> = between(1, 0xffff);

const Channel: Codec<TransportChannel> = c.keyed("TransportChannel", {
  channelId: c.slot("channelId", text),
  delivery: c.slot("delivery", listed("reliable", "unreliable")),
  ordering: c.slot("ordering", listed("ordered", "unordered", "sequenced")),
  maxPayloadBytes: optional("maxPayloadBytes", positive),
  maxFragmentBytes: optional("maxFragmentBytes", positive),
  maxPendingReliablePackets: optional("maxPendingReliablePackets", positive),
});

const Policy: Codec<ReconnectPolicy> = message("cultnet.reconnect_policy.v0", {
  policyId: c.slot("policyId", text),
  baseDelayMs: c.slot("baseDelayMs", milliseconds),
  maxDelayMs: c.slot("maxDelayMs", milliseconds),
  maxJitterMs: c.slot("maxJitterMs", milliseconds),
  maxAttempts: optional("maxAttempts", positive),
});

const Transport: Codec<TransportDescriptor> = c.keyed("TransportDescriptor", {
  transportId: c.slot("transportId", text),
  protocol: c.slot("protocol", listed("tcp_framed", "litenetlib", "websocket", "rudp")),
  host: optional("host", text),
  port: optional("port", port),
  path: optional("path", text),
  discoveryGroup: optional("discoveryGroup", text),
  wireContracts: optional("wireContracts", texts),
  reconnectPolicy: optional("reconnectPolicy", Policy),
  channels: c.slot("channels", c.list(Channel)),
});

/** The wire form of a profile. */
export const Profile: Codec<TransportProfile> = message("cultnet.transport_profile.v0", {
  runtimeId: c.slot("runtimeId", text),
  transports: c.slot("transports", c.list(Transport)),
});
