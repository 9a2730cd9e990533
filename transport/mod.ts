/**
 * Connections that carry frames on named channels, over CultNet's reliable UDP, TCP, WebSocket or memory.
 *
 * @module
 */

export { TransportError, type TransportErrorCode, type TransportErrorFacts } from "../error/transport.ts";
export type { Connection, ConnectionStats, Frame, Listener, SendOptions, WaitOptions } from "./connection.ts";
export {
  type Announcement,
  type Announcer,
  answerProbes,
  type DiscoveryGroup,
  type ProbeOptions,
  probePeers,
} from "./discovery.ts";
export { createMemoryPair } from "./memory.ts";
export { connect, listen } from "./open.ts";
export type {
  ConnectOptions,
  EndpointOptions,
  LinkOptions,
  ListenOptions,
  TlsIdentity,
  UpgradeRequest,
} from "./options.ts";
export {
  type ChannelNeeds,
  createTransportProfile,
  findTransport,
  type TransportProfileOptions,
  type TransportProtocol,
} from "./profile.ts";
export {
  createReconnectPolicy,
  ReconnectController,
  type ReconnectDecision,
  reconnectDelayMs,
  redial,
  type RedialOptions,
} from "./reconnect.ts";
export * from "./rudp/mod.ts";
export type { BunWebSocketHandlers } from "./stream/hosted_listener.ts";
export { stayConnected, type StayConnectedOptions } from "./stay_connected.ts";
