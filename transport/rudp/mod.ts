export type { ConnectionEnd } from "../connection_end.ts";
export { decodeRudpPacket, encodeRudpPacket, type RudpPacket, type RudpPacketType } from "./packet.ts";
export { RudpSession, type RudpSessionOptions } from "./session.ts";
export { SimulatedNetwork, type SimulatedNetworkOptions, type SimulatedRunOptions } from "./simulated_network.ts";
export type { NetworkConditions, SimulatedDatagram } from "./simulated_path.ts";
