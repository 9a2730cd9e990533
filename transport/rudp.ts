export type { RudpEnding } from "./rudp_ending.ts";
export { decodeRudpPacket, encodeRudpPacket, type RudpPacket, type RudpPacketType } from "./rudp_packet.ts";
export { RudpSession, type RudpSessionOptions } from "./rudp_session.ts";
export { SimulatedNetwork, type SimulatedNetworkOptions, type SimulatedRunOptions } from "./simulated_network.ts";
export type { NetworkConditions, SimulatedDatagram } from "./simulated_path.ts";
