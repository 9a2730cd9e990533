import process from "node:process";
import { isIPv6 } from "../endpoint.ts";
import { setOption, SOL_SOCKET } from "../libc.ts";
import { isConnect } from "./packet.ts";
import { bindNodeUdp } from "./udp_node.ts";
import { bindOffloaded, OffloadedSocket } from "./udp_offload.ts";
import type { UdpAddress, UdpHandlers, UdpSocket } from "./udp_socket.ts";

const SO_REUSEADDR = 2;
const MAX_ADDRESSES = 256;
const RESCAN_MS = 1000;

/**
 * A listener's socket on every interface. The kernel picks the source of its replies by route, and a client's NAT drops
 * one that is not from the address it dialled. No runtime says which that was, so on a host with several addresses
 * each gets a socket of its own beside the wildcard, and a peer is answered from the one that its Connect came to.
 */
export class WildcardSocket implements UdpSocket {
  readonly local: UdpAddress;
  readonly room: number;

  readonly #byAddress = new Map<string, UdpSocket>();
  readonly #byPeer = new WeakMap<UdpAddress, UdpSocket>();
  #scannedAt = -Infinity;
  #scanning = Promise.resolve();

  constructor(readonly wildcard: OffloadedSocket, readonly handlers: UdpHandlers) {
    this.local = wildcard.local;
    this.room = wildcard.room;
  }

  /** Catches up with the host's addresses, at most once a second. */
  scan(): Promise<void> {
    if (performance.now() < this.#scannedAt + RESCAN_MS) return this.#scanning;
    this.#scannedAt = performance.now();
    // An address that cannot be listed or bound is still served by the wildcard.
    return this.#scanning = this.#scanning.then(() => this.#bindEach()).catch(() => {});
  }

  offloads(to: UdpAddress): boolean {
    return this.#socketFor(to).offloads!(to);
  }

  send(datagrams: Uint8Array[], to: UdpAddress): void {
    this.#socketFor(to).send(datagrams, to);
  }

  async close(): Promise<void> {
    this.#scannedAt = Infinity;
    await this.#scanning;
    await Promise.all([this.wildcard, ...this.#byAddress.values()].map((socket) => socket.close()));
  }

  #socketFor(to: UdpAddress): UdpSocket {
    return this.#byPeer.get(to) ?? this.wildcard;
  }

  async #bindEach(): Promise<void> {
    const addresses = rivalAddresses(isIPv6(this.local.address));
    for (const address of addresses) if (!this.#byAddress.has(address)) await this.#bind(address).catch(() => {});
    // One that has gone keeps its socket, and its peers if it comes back, until there are too many.
    for (const [address, socket] of this.#byAddress) {
      if (this.#byAddress.size <= MAX_ADDRESSES || addresses.includes(address)) continue;
      this.#byAddress.delete(address);
      await socket.close();
    }
  }

  /** The port is open to sharing only during this call, so no other program can bind it later. */
  async #bind(address: string): Promise<void> {
    const { libc, descriptor } = this.wildcard, { onDatagram, onUnsendable } = this.handlers;
    let socket: UdpSocket | undefined;
    const receive = (datagram: Uint8Array, from: UdpAddress): void => {
      if (socket && isConnect(datagram)) this.#byPeer.set(from, socket);
      if (socket) onDatagram(datagram, from);
    };
    setOption(libc, descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    try {
      const local = { address, port: this.local.port };
      const bound = await bindOffloaded(
        libc,
        { onDatagram: receive, onUnsendable },
        (inner) => bindNodeUdp(local, inner, true),
      );
      const isSealed = bound instanceof OffloadedSocket &&
        setOption(libc, bound.descriptor, SOL_SOCKET, SO_REUSEADDR, 0);
      if (isSealed) this.#byAddress.set(address, socket = bound);
      else await bound.close();
    } finally {
      setOption(libc, descriptor, SOL_SOCKET, SO_REUSEADDR, 0);
    }
  }
}

/** The host's addresses that have another in their family, as a socket of either version has to bind them. */
function rivalAddresses(isDualStack: boolean): string[] {
  if (
    "Deno" in globalThis && Deno.permissions.querySync({ name: "sys", kind: "networkInterfaces" }).state !== "granted"
  ) {
    return [];
  }
  const all = Object.values(process.getBuiltinModule("node:os").networkInterfaces()).flat().map((each) =>
    each!.address
  );
  const reachable = [...new Set(all)].filter((address) => !/^(127\.0\.0\.1$|::1$|fe80:)/.test(address));
  const { 4: v4 = [], 6: v6 = [] } = Object.groupBy(reachable, (address) => isIPv6(address) ? 6 : 4);
  const families = isDualStack ? [v4.map((address) => `::ffff:${address}`), v6] : [v4];
  return families.filter(({ length }) => length > 1).flat().slice(0, MAX_ADDRESSES);
}

/** Binds a wildcard with `bind`, and where the system allows has it answer from the address that was dialled. */
export async function bindWildcard(
  handlers: UdpHandlers,
  bind: (handlers: UdpHandlers) => Promise<UdpSocket>,
): Promise<UdpSocket> {
  let whole: WildcardSocket | undefined = undefined;
  const socket = await bind({
    onUnsendable: handlers.onUnsendable,
    onDatagram(datagram, from): void {
      // It may be for an address that is new. The client repeats its Connect, which then comes to the right socket.
      if (isConnect(datagram)) void whole?.scan();
      handlers.onDatagram(datagram, from);
    },
  });
  if (!(socket instanceof OffloadedSocket)) return socket;
  await (whole = new WildcardSocket(socket, handlers)).scan();
  return whole;
}
