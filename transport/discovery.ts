import { once } from "node:events";
import { promisify } from "node:util";
import type { DiscoveryAnnounceMessage } from "../contracts/messages/discovery.ts";
import { type CultNetMessage, encodeCultNetMessage, parseCultNetMessage } from "../contracts/message.ts";
import { TransportError } from "../error/transport.ts";
import type { UdpAddress } from "./rudp/udp_socket.ts";
import { checkOptions, checkValue, is, rule, type Rules } from "../internal/options.ts";
import { MAX_TIMER_MS, sleep } from "../internal/timers.ts";
import { requireNetAccess } from "./permissions.ts";

/** Where peers look for each other. CultNet fixes neither the group nor the port. */
export interface DiscoveryGroup {
  /** An IPv4 multicast address, such as `239.77.44.11`. */
  group: string;
  /** The group's UDP port. Several processes on one machine can share it. */
  port: number;
  /** The IPv4 address of the interface to use. By default it is the one that the system routes the group to. */
  interfaceAddress?: string;
}

/** What a runtime tells those who probe. */
export type Announcement = Omit<DiscoveryAnnounceMessage, "schemaVersion" | "messageId">;

/** Answers probes until it is closed. */
export interface Announcer extends AsyncDisposable {
  /** Stops answering and leaves the group. */
  close(): Promise<void>;
}

/** Options of `probePeers`. */
export interface ProbeOptions extends DiscoveryGroup {
  /**
   * Milliseconds to wait for answers.
   *
   * @default {1500}
   */
  timeoutMs?: number;
  /** Gives up, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

const ANY_ADDRESS = "0.0.0.0";
const MAX_DATAGRAM_BYTES = 65_507;
/** An answer is larger than its probe, whose source can be forged, so an unlimited announcer would amplify floods. */
const MAX_ANSWERS_PER_SECOND = 100;
const MAX_PEERS = 1024;

const IPV4 = rule("an IPv4 address", (text) => globalThis.process.getBuiltinModule("node:net").isIPv4(text as string));
const GROUP_RULES: Rules<DiscoveryGroup> = {
  group: rule(
    "an IPv4 multicast address, such as 239.77.44.11",
    (text) => IPV4.accepts(text) && parseInt(text as string) >> 4 === 0b1110,
  ),
  port: is.whole(1, 65_535),
  interfaceAddress: IPV4,
};
const PROBE_RULES: Rules<ProbeOptions> = { ...GROUP_RULES, timeoutMs: is.whole(1, MAX_TIMER_MS), signal: is.signal };

/**
 * Joins a multicast group and answers each `cultnet.discovery_probe.v0` in it, to its sender. Anyone on the local
 * network can then read `announcement`.
 *
 * @throws {TransportError} If the group cannot be joined.
 * @throws {CodecError} If the announcement does not fit its contract.
 */
export async function answerProbes(announcement: Announcement, where: DiscoveryGroup): Promise<Announcer> {
  const { group, port } = checkGroup(where, "answer probes");
  const answerTo = (messageId: string): Uint8Array =>
    encodeCultNetMessage({ ...announcement, schemaVersion: "cultnet.discovery_announce.v0", messageId });
  const size = answerTo(crypto.randomUUID()).length;
  if (size > MAX_DATAGRAM_BYTES) {
    const message = `Cannot announce ${size} bytes: a datagram holds ${MAX_DATAGRAM_BYTES}`;
    throw new TransportError("frame_too_large", message, { size, limit: MAX_DATAGRAM_BYTES });
  }

  await using sockets = new AsyncDisposableStack();
  const replies = sockets.use(await openSocket(where, () => {}));
  let second = 0, answers = 0;
  function answer(probe: CultNetMessage, from: UdpAddress): void {
    if (probe.schemaVersion !== "cultnet.discovery_probe.v0") return;
    const now = Math.floor(performance.now() / 1000);
    if (now !== second) [second, answers] = [now, 0];
    if (++answers > MAX_ANSWERS_PER_SECOND) return;
    // If the prober's id or address is unusable, there is no way to tell it so.
    Promise.try(() => replies.send(answerTo(probe.messageId), from)).catch(() => {});
  }
  // Bound to the group, the socket hears no unicast, which could come from anywhere. Windows does not allow that.
  const address = globalThis.process.platform === "win32" ? ANY_ADDRESS : group;
  sockets.use(await openSocket(where, answer, { address, port }, group));
  const open = sockets.move();
  const close = (): Promise<void> => open.disposeAsync();
  return { close, [Symbol.asyncDispose]: close };
}

/**
 * Sends one probe to a multicast group, and returns the answers that come in time: the first of each `runtimeId`, up to
 * 1024, sorted by it. Nothing in an answer is proven.
 *
 * @throws {TransportError} If the probe cannot be sent.
 */
export async function probePeers(
  requesterRuntimeId: string,
  options: ProbeOptions,
): Promise<DiscoveryAnnounceMessage[]> {
  const { group, port } = checkGroup(options, "probe", PROBE_RULES);
  options.signal?.throwIfAborted();
  const messageId = crypto.randomUUID();
  const probe = encodeCultNetMessage({ schemaVersion: "cultnet.discovery_probe.v0", messageId, requesterRuntimeId });
  const peers = new Map<string, DiscoveryAnnounceMessage>();
  await using socket = await openSocket(options, (answer) => {
    if (answer.schemaVersion !== "cultnet.discovery_announce.v0" || answer.messageId !== messageId) return;
    if (peers.size < MAX_PEERS && !peers.has(answer.runtimeId)) peers.set(answer.runtimeId, answer);
  });
  await socket.send(probe, { address: group, port });
  await sleep(options.timeoutMs ?? 1500, options.signal);
  return [...peers.keys()].sort().map((runtimeId) => peers.get(runtimeId)!);
}

function checkGroup(where: DiscoveryGroup, action: string, rules: Rules<DiscoveryGroup> = GROUP_RULES): DiscoveryGroup {
  checkOptions(where, action, rules);
  for (const required of ["group", "port"] as const) checkValue(required, where[required], rules[required]);
  return where;
}

/**
 * Opens an IPv4 socket whose multicasts reach this machine and its own network, and no further. One that `joins` a
 * group shares its port. `node:dgram` is the one multicast API that both runtimes have without a flag.
 */
async function openSocket(
  { interfaceAddress }: DiscoveryGroup,
  onMessage: (message: CultNetMessage, from: UdpAddress) => void,
  local: UdpAddress = { address: ANY_ADDRESS, port: 0 },
  joins?: string,
): Promise<AsyncDisposable & { send(datagram: Uint8Array, to: UdpAddress): Promise<void> }> {
  const { createSocket } = await import("node:dgram");
  const socket = createSocket({ type: "udp4", reuseAddr: joins !== undefined }).on("error", () => {});
  const close = (): Promise<void> => new Promise((resolve) => socket.close(resolve));
  try {
    requireNetAccess();
    await once(socket.bind(local.port, local.address), "listening");
    socket.setMulticastTTL(1);
    socket.setMulticastLoopback(true);
    if (interfaceAddress) socket.setMulticastInterface(interfaceAddress);
    if (joins) socket.addMembership(joins, interfaceAddress);
  } catch (cause) {
    await close();
    throw new TransportError("bind_failed", `Cannot open a socket for discovery: ${(cause as Error).message}`, {
      cause,
    });
  }
  socket.on("message", (datagram, from) => {
    // Other programs may use the same group, so what does not parse is nobody's fault.
    Promise.try(parseCultNetMessage, datagram).then((message) => onMessage(message, from), () => {});
  });
  const send = promisify<Uint8Array, number, string, number>(socket.send.bind(socket));
  return {
    async send(datagram, { address, port }): Promise<void> {
      try {
        // On Bun, the ICMP error for an earlier datagram fails the next send, whoever that is to.
        await send(datagram, port, address).catch(() => send(datagram, port, address));
      } catch (cause) {
        const message = `Cannot send to ${address} port ${port}: ${(cause as Error).message}`;
        throw new TransportError("socket_failed", message, { cause });
      }
    },
    [Symbol.asyncDispose]: close,
  };
}
