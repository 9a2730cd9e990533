import type {
  ReconnectPolicy,
  TransportChannel,
  TransportDescriptor,
  TransportProfile,
} from "../contracts/messages/profile.ts";
import { checkOptions, is, type Rules } from "../internal/options.ts";
import { type Endpoint, invalidUrl, isWildcardAddress, parseEndpoint } from "./endpoint.ts";
import { LINK_RULES, type LinkOptions, resolveLimits } from "./options.ts";
import { createReconnectPolicy } from "./reconnect.ts";
import { rudpChannelLimits } from "./rudp/packet.ts";

/** The protocols that a URL can name. */
export type TransportProtocol = "rudp" | "tcp_framed" | "websocket" | "litenetlib";

/** Options of `createTransportProfile`. */
export interface TransportProfileOptions
  extends Pick<LinkOptions, "maxFrameBytes" | "maxDatagramBytes" | "maxPendingReliablePackets"> {
  /** The host that peers should dial, in place of each URL's own. Without it, `0.0.0.0` and `[::]` name no host. */
  advertiseHost?: string;
  /** Ids in place of `rudp`, `tcp-framed`, `websocket` and `litenetlib`. A repeated id gains `-2`, `-3` and so on. */
  transportIds?: Partial<Record<TransportProtocol, string>>;
  /** The multicast group on which the runtime answers probes. */
  discoveryGroup?: string;
  /** The policy that RUDP clients are asked to follow, where it is not CultNet's default. */
  reconnectPolicy?: Partial<ReconnectPolicy>;
}

/** What a channel has to promise. A field that is left out matches anything. */
export interface ChannelNeeds extends Partial<Pick<TransportChannel, "channelId" | "delivery" | "ordering">> {
  /** The protocol of its transport. */
  protocol?: TransportProtocol;
}

export const PROFILE_RULES: Rules<TransportProfileOptions> = {
  maxFrameBytes: LINK_RULES.maxFrameBytes,
  maxDatagramBytes: LINK_RULES.maxDatagramBytes,
  maxPendingReliablePackets: LINK_RULES.maxPendingReliablePackets,
  advertiseHost: is.string,
  transportIds: is.object,
  discoveryGroup: is.string,
  reconnectPolicy: is.object,
};
const ID_RULES = { rudp: is.text, tcp_framed: is.text, websocket: is.text, litenetlib: is.text };
const NEEDS_RULES: Rules<ChannelNeeds> = {
  protocol: is.text,
  channelId: is.text,
  delivery: is.text,
  ordering: is.text,
};

const SCHEMA: TransportChannel = { channelId: "schema", delivery: "reliable", ordering: "ordered" };
const CHANNELS: Record<TransportProtocol, readonly TransportChannel[]> = {
  rudp: [
    SCHEMA,
    { channelId: "latest", delivery: "unreliable", ordering: "sequenced" },
    { channelId: "realtime", delivery: "unreliable", ordering: "unordered" },
    { channelId: "media", delivery: "reliable", ordering: "unordered" },
  ],
  tcp_framed: [SCHEMA],
  websocket: [SCHEMA],
  litenetlib: [SCHEMA, { ...SCHEMA, channelId: "legacy" }],
};
const PROTOCOLS = new Map<string, TransportProtocol>([
  ["rudp", "rudp"],
  ["cultnet+tcp", "tcp_framed"],
  ["ws", "websocket"],
  ["wss", "websocket"],
  ["cultnet", "litenetlib"],
]);

/**
 * Describes the listeners at `urls` as a `cultnet.transport_profile.v0`. Those at `memory://` and `quic://` are left
 * out, since the contract has no name for them.
 *
 * @example
 * ```ts
 * import { createTransportProfile, findTransport } from "@cultwire/core";
 *
 * const profile = createTransportProfile("host-1", ["ws://127.0.0.1:4000", "rudp://127.0.0.1:4001"]);
 * console.log(findTransport(profile, "realtime")?.port); // 4001
 * ```
 *
 * @throws {TransportError} If a URL is invalid.
 */
export function createTransportProfile(
  runtimeId: string,
  urls: Iterable<string>,
  options: TransportProfileOptions = {},
): TransportProfile {
  checkOptions(options, "create a profile", PROFILE_RULES);
  checkOptions(options.transportIds, "name transports", ID_RULES);
  const endpoints = [...urls].map(parseEndpoint).filter(({ scheme }) => scheme !== "memory" && scheme !== "quic");
  const transports = endpoints.map((endpoint) => describe(endpoint, options));
  const taken = new Set<string>();
  for (const transport of transports) {
    const id = transport.transportId;
    for (let count = 2; taken.has(transport.transportId); count++) transport.transportId = `${id}-${count}`;
    taken.add(transport.transportId);
  }
  return { schemaVersion: "cultnet.transport_profile.v0", runtimeId, transports };
}

/** The first transport in `profile` that shows such a channel, or undefined. A string is a `channelId`. */
export function findTransport(
  profile: TransportProfile,
  needs: string | ChannelNeeds,
): TransportDescriptor | undefined {
  if (typeof needs === "string") needs = { channelId: needs };
  checkOptions(needs, "find a transport", NEEDS_RULES);
  const { protocol, channelId, delivery, ordering } = needs;
  const meets = (need: string | undefined, shown: string): boolean => need === undefined || need === shown;
  return profile.transports.find((transport) =>
    meets(protocol, transport.protocol) &&
    transport.channels.some((channel) =>
      meets(channelId, channel.channelId) && meets(delivery, channel.delivery) && meets(ordering, channel.ordering)
    )
  );
}

function describe({ url, scheme, host, port, path }: Endpoint, options: TransportProfileOptions): TransportDescriptor {
  const protocol = PROTOCOLS.get(scheme);
  if (!protocol) throw invalidUrl(url, `a profile cannot describe ${scheme}://`);
  if (!port) throw invalidUrl(url, "it needs the listener's port");
  const { advertiseHost = isWildcardAddress(host) ? undefined : host, discoveryGroup } = options;
  return {
    transportId: options.transportIds?.[protocol] ?? protocol.replace("_", "-"),
    protocol,
    ...advertiseHost && { host: advertiseHost },
    port,
    ...protocol === "websocket" && { path },
    ...discoveryGroup && { discoveryGroup },
    wireContracts: ["cultnet.schema.v0"],
    ...protocol === "rudp" && { reconnectPolicy: createReconnectPolicy(options.reconnectPolicy) },
    channels: CHANNELS[protocol].map((channel) => ({ ...channel, ...limitsOf(protocol, channel, options) })),
  };
}

/** On RUDP, a frame is also bounded by how many fragments it may have. */
function limitsOf(
  protocol: TransportProtocol,
  channel: TransportChannel,
  options: LinkOptions,
): Partial<TransportChannel> {
  const limits = resolveLimits(options), { maxPendingReliablePackets } = options;
  if (protocol !== "rudp") return { maxPayloadBytes: limits.maxFrameBytes };
  const { maxPayloadBytes, maxFragmentBytes } = rudpChannelLimits(channel.channelId, limits);
  const isBounded = channel.delivery === "reliable" && maxPendingReliablePackets !== undefined;
  return { maxPayloadBytes, maxFragmentBytes, ...isBounded && { maxPendingReliablePackets } };
}
