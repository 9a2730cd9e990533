import { setImmediate } from "node:timers/promises";
import { TransportError } from "../../error/transport.ts";
import { checkOptions, is } from "../../internal/options.ts";
import type { Connection, Listener } from "../connection.ts";
import { dialledAddress, type Endpoint, invalidUrl, parseEndpoint } from "../endpoint.ts";
import { LISTEN_RULES } from "../listen_rules.ts";
import { CONNECT_RULES, type ConnectOptions, type ListenOptions } from "../options.ts";
import { connectRudp } from "./connect.ts";
import type { Host } from "./host.ts";
import { listenRudp } from "./listener.ts";
import { seededRandom } from "./seeded_random.ts";
import {
  CLEAR_CONDITIONS,
  CONDITION_RULES,
  type NetworkConditions,
  type SimulatedDatagram,
  SimulatedPath,
} from "./simulated_path.ts";
import { type UdpAddress, type UdpHandlers, udpKey, type UdpSocket } from "./udp_socket.ts";
import { VirtualClock } from "./virtual_clock.ts";
import { Wakeup } from "../../internal/wait.ts";

/** Options of a {@linkcode SimulatedNetwork}. */
export interface SimulatedNetworkOptions extends NetworkConditions {
  /**
   * Fixes every chance, so that the same program meets the same network each time, on either runtime.
   *
   * @default {1}
   */
  seed?: number;
}

/** Options of {@linkcode SimulatedNetwork.run}. */
export interface SimulatedRunOptions {
  /**
   * Virtual milliseconds after which the run fails with `timeout`, so that a program that waits for ever ends.
   *
   * @default {3600000}
   */
  limitMs?: number;
}

type Side = SimulatedDatagram["from"];

const FIRST_FREE_PORT = 49152;
const CLIENT_ADDRESS = "192.0.2.1";

/**
 * A network for tests, with no sockets and a clock of its own. Its listeners and connections are the real RUDP ones,
 * so an hour of bad weather takes moments and happens the same way each time.
 *
 * @example
 * ```ts
 * import { SimulatedNetwork } from "@cultwire/core/transport";
 *
 * const network = new SimulatedNetwork({ seed: 7, loss: 0.2, delayMs: 40 });
 * await network.run(async () => {
 *   await using listener = await network.listen("rudp://game:4000");
 *   await using connection = await network.connect(listener.url);
 *   await connection.send("schema", new Uint8Array(100_000));
 *   await connection.flush();
 *   console.log(connection.stats.packetsResent > 0); // true
 * });
 * ```
 */
export class SimulatedNetwork {
  readonly #clock = new VirtualClock();
  readonly #timerSet = new Wakeup();
  readonly #random: () => number;
  readonly #paths: Record<Side, SimulatedPath>;
  readonly #sockets = new Map<string, UdpHandlers>();
  readonly #unplugs = new WeakMap<Connection | Listener, () => void>();
  #conditions = CLEAR_CONDITIONS;
  #isRunning = false;

  /**
   * Creates a network with nothing on it, at time 0.
   *
   * @throws {OptionError} If an option is unknown or out of range.
   */
  constructor(options: SimulatedNetworkOptions = {}) {
    checkOptions(options, "create a network", { ...CONDITION_RULES, seed: is.whole(-(2 ** 31), 2 ** 32 - 1) });
    const { seed = 1, ...conditions } = options;
    this.#random = seededRandom(seed);
    this.#paths = { client: new SimulatedPath(this.#random), listener: new SimulatedPath(this.#random) };
    this.change(conditions);
  }

  /** Virtual milliseconds since the network was created. */
  get now(): number {
    return this.#clock.now;
  }

  /**
   * Runs `program`, and moves the clock on whenever it has nothing to do but wait. Time passes only here, and does not
   * wait for real timers or files.
   *
   * @throws {TransportError} `timeout` after `limitMs`, or `invalid_argument` during another run.
   */
  async run<T>(program: () => Promise<T>, options: SimulatedRunOptions = {}): Promise<T> {
    checkOptions(options, "run", { limitMs: is.whole(0) });
    const { limitMs = 3_600_000 } = options, deadline = this.now + limitMs;
    if (this.#isRunning) throw new TransportError("invalid_argument", "Cannot run: the network is already running");
    this.#isRunning = true;
    let isSettled = false;
    const outcome = Promise.try(program), settled = Promise.allSettled([outcome]).then(() => isSettled = true);
    try {
      // Only a turn of the real event loop shows that every promise has gone as far as it can.
      for (await setImmediate(); !isSettled; await setImmediate()) {
        const { nextAt } = this.#clock;
        if (nextAt === Infinity) await Promise.race([settled, this.#timerSet.wait()]);
        else if (nextAt <= deadline) this.#clock.step();
        else {
          const message = `The simulation did not finish within limitMs (${limitMs})`;
          throw new TransportError("timeout", message, { option: "limitMs", limit: limitMs });
        }
      }
      return await outcome;
    } finally {
      this.#isRunning = false;
    }
  }

  /** Listens at an `rudp://` URL. Its host is only a label: any name or address will do, and none is looked up. */
  async listen(url: string, options: ListenOptions = {}): Promise<Listener> {
    checkOptions(options, "listen", LISTEN_RULES);
    return await this.#open("listener", url, (endpoint, host) => listenRudp(endpoint, options, host));
  }

  /** Connects to a listener on this network. Every client is at 192.0.2.1, on the lowest port that is free. */
  async connect(url: string, options: ConnectOptions = {}): Promise<Connection> {
    checkOptions(options, "connect", CONNECT_RULES);
    return await this.#open("client", url, (endpoint, host) => connectRudp(endpoint, options, host));
  }

  /** Resolves after `ms` of virtual time. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.#after(ms, resolve));
  }

  /**
   * Changes some conditions from now on, and keeps the rest.
   *
   * @throws {OptionError} If one is unknown or out of range.
   */
  change(conditions: NetworkConditions): void {
    checkOptions(conditions, "change the network", CONDITION_RULES);
    const given = Object.entries(conditions).filter(([, value]) => value !== undefined);
    this.#conditions = { ...this.#conditions, ...Object.fromEntries(given) };
  }

  /**
   * Cuts off what `listen` or `connect` returned, as if its process had died: the peer is told nothing, and the address
   * is free for a new one at once.
   *
   * @throws {TransportError} `invalid_argument` for anything else.
   */
  crash(target: Listener | Connection): void {
    const unplug = this.#unplugs.get(target);
    if (unplug) return unplug();
    throw new TransportError("invalid_argument", "Cannot crash what this network's listen or connect did not return");
  }

  async #open<T extends Listener | Connection>(
    side: Side,
    url: string,
    open: (endpoint: Endpoint, host: Host) => Promise<T>,
  ): Promise<T> {
    const endpoint = parseEndpoint(url);
    if (endpoint.scheme !== "rudp") throw invalidUrl(url, "a simulated network carries only rudp://");
    if (!this.#isRunning) throw new TransportError("invalid_argument", `Cannot open ${url} outside the network's run`);
    let socket: UdpSocket;
    const opened = await open(endpoint, {
      now: () => this.now,
      // Whole milliseconds, as real timers are.
      after: (delayMs, task) => this.#after(Math.max(1, Math.ceil(delayMs)), task),
      soon: (task) => void this.#after(0, task),
      random: () => this.#random() * 2 ** 32,
      resolve: ({ host }, signal) => Promise.try(() => (signal?.throwIfAborted(), [dialledAddress(host)])),
      bind: (local, _url, handlers) => Promise.try(() => socket = this.#bind(side, local, url, handlers)),
    });
    this.#unplugs.set(opened, () => void socket.close());
    return opened;
  }

  #bind(side: Side, wanted: UdpAddress, url: string, handlers: UdpHandlers): UdpSocket {
    const sockets = this.#sockets;
    const local = {
      address: side === "client" ? CLIENT_ADDRESS : wanted.address,
      port: wanted.port || FIRST_FREE_PORT,
    };
    while (wanted.port === 0 && sockets.has(udpKey(local))) local.port++;
    const key = udpKey(local);
    if (sockets.has(key)) throw new TransportError("bind_failed", `Cannot open ${url}: it is in use`, { url });
    sockets.set(key, handlers);
    const isOpen = (): boolean => sockets.get(key) === handlers;
    return {
      local,
      send: (datagrams, to) => {
        for (const bytes of isOpen() ? datagrams : []) {
          for (const delayMs of this.#paths[side].delaysOf({ bytes, from: side }, this.#conditions, this.now)) {
            this.#after(delayMs, () => sockets.get(udpKey(to))?.onDatagram(bytes, local));
          }
        }
      },
      close: () => Promise.resolve(void (isOpen() && sockets.delete(key))),
    };
  }

  #after(delayMs: number, task: () => void): () => void {
    this.#timerSet.notify();
    return this.#clock.after(delayMs, task);
  }
}
