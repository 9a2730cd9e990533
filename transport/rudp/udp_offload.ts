import {
  decodeSockaddr,
  encodeSockaddr,
  expectSocket,
  getOption,
  type Libc,
  setOption,
  SOCKADDR_BYTES,
  SOL_SOCKET,
  SOL_UDP,
} from "../libc.ts";
import { packetBytesOf } from "./packet.ts";
import type { UdpAddress, UdpHandlers, UdpSocket } from "./udp_socket.ts";

const SO_RCVBUF = 8, UDP_SEGMENT = 103, UDP_GRO = 104, MSG_DONTWAIT = 0x40;
/** EIO from a device that cannot checksum; EINVAL or EMSGSIZE if a segment would have to be fragmented. */
const SEGMENTING_REFUSED = new Set([5, 22, 90]);
/** What the kernel takes in one send. */
const MAX_SEGMENTS = 64, MAX_JOINED_BYTES = 65000;
const MAX_UDP_BYTES = 65536;
const MESSAGES_PER_CALL = 32;
/** The kernel cuts this to `net.core.rmem_max`, and uses it only while datagrams wait. */
const RECEIVE_BUFFER_BYTES = 2 ** 20;
/** What the kernel charges that buffer for one datagram of the default size. */
const BYTES_PER_STORED_DATAGRAM = 2304;
/** A receive of this size has paid for the runtime's call. */
const WORTHWHILE_BYTES = 8192;

/** Where the fields of a `mmsghdr` are, in 32-bit words, and then its `iovec`, its `cmsghdr` and its address. */
const HEADER = { words: 16, name: 0, nameLength: 2, iov: 4, iovLength: 6, control: 8, controlLength: 10, length: 14 };
const EXTRA = { words: 20, base: 0, length: 2, control: 4, segmentBytes: 8, name: 10 };

/** The arguments of `sendmmsg` or `recvmmsg`, in memory that is set up once for every socket of this thread. */
class Messages {
  readonly words: Uint32Array;
  readonly bytes: Uint8Array;
  readonly names: Uint8Array[] = [];
  /** Where the data starts in `bytes`. */
  readonly dataAt = MESSAGES_PER_CALL * (HEADER.words + EXTRA.words) * 4;
  readonly #low: number;
  readonly #high: number;

  constructor(libc: Libc, dataBytes: number) {
    const buffer = new ArrayBuffer(this.dataAt + dataBytes), base = libc.addressOf(buffer);
    const words = this.words = new Uint32Array(buffer);
    this.bytes = new Uint8Array(buffer);
    this.#low = Number(base & 0xffffffffn);
    this.#high = Number(base >> 32n);
    for (let index = 0; index < MESSAGES_PER_CALL; index++) {
      const header = index * HEADER.words, extra = extraOf(index), nameAt = (extra + EXTRA.name) * 4;
      this.#point(header + HEADER.name, nameAt);
      this.#point(header + HEADER.iov, extra * 4);
      this.#point(header + HEADER.control, (extra + EXTRA.control) * 4);
      words[header + HEADER.iovLength] = 1;
      words.set([18, 0, SOL_UDP, UDP_SEGMENT], extra + EXTRA.control);
      this.names.push(this.bytes.subarray(nameAt, nameAt + SOCKADDR_BYTES));
    }
  }

  /** Gives a message its part of `bytes`, which the kernel cuts into datagrams of `segmentBytes` if that is less. */
  describe(index: number, at: number, length: number, segmentBytes: number): void {
    const { words } = this, header = index * HEADER.words, extra = extraOf(index);
    this.#point(extra + EXTRA.base, at);
    words[extra + EXTRA.length] = length;
    words[extra + EXTRA.segmentBytes] = segmentBytes;
    words[header + HEADER.controlLength] = segmentBytes < length ? 24 : 0;
    words[header + HEADER.nameLength] = SOCKADDR_BYTES;
  }

  #point(word: number, offset: number): void {
    this.words[word] = this.#low + offset;
    this.words[word + 1] = this.#high + (this.#low + offset > 0xffffffff ? 1 : 0);
  }
}

function extraOf(index: number): number {
  return MESSAGES_PER_CALL * HEADER.words + index * EXTRA.words;
}

let outgoing: Messages | undefined, incoming: Messages | undefined;
/** For each outgoing message, how many datagrams are in it and those before it. */
const datagramsThrough = new Array<number>(MESSAGES_PER_CALL).fill(0);

/** How datagrams go to one peer. */
interface Route {
  readonly name: Uint8Array | undefined;
  canSegment: boolean;
}

/**
 * A runtime's socket with Linux's segmentation offload: one call sends or receives many datagrams, which are still
 * separate on the wire. Whatever the kernel does not take at once goes the runtime's way.
 */
export class OffloadedSocket implements UdpSocket {
  readonly local: UdpAddress;
  readonly room: number;

  readonly #routes = new WeakMap<UdpAddress, Route>();
  readonly #canSegment: boolean;
  /** Bun reads in batches itself, and reading beside it would change their order. */
  #readsAhead = "Deno" in globalThis;
  #from: UdpAddress | undefined;
  readonly #fromName = new Uint32Array(SOCKADDR_BYTES / 4);
  #isOpen = true;

  constructor(
    readonly libc: Libc,
    readonly descriptor: number,
    readonly plain: UdpSocket,
    readonly handlers: UdpHandlers,
  ) {
    this.local = plain.local;
    // A kernel that is too old for this would ignore the request to cut, and send one large datagram.
    this.#canSegment = getOption(libc, descriptor, SOL_UDP, UDP_SEGMENT) !== undefined;
    setOption(libc, descriptor, SOL_UDP, UDP_GRO, 1);
    if (getOption(libc, descriptor, SOL_SOCKET, SO_RCVBUF)! < 2 * RECEIVE_BUFFER_BYTES) {
      setOption(libc, descriptor, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES);
    }
    this.room = Math.floor(getOption(libc, descriptor, SOL_SOCKET, SO_RCVBUF)! / BYTES_PER_STORED_DATAGRAM);
  }

  offloads(to: UdpAddress): boolean {
    return this.#routeTo(to).canSegment;
  }

  send(datagrams: Uint8Array[], to: UdpAddress): void {
    const route = this.#routeTo(to);
    let sent = 0;
    // Once closed, the descriptor may be another's.
    while (this.#isOpen && route.name && sent < datagrams.length) {
      const messages = outgoing ??= new Messages(this.libc, 4 * MAX_UDP_BYTES);
      const count = this.libc.sendmmsg(
        this.descriptor,
        messages.bytes,
        stage(messages, datagrams, sent, route),
        MSG_DONTWAIT,
      );
      if (count > 0) sent = datagramsThrough[count - 1];
      else if (datagramsThrough[0] - sent > 1 && SEGMENTING_REFUSED.has(this.libc.errno[0])) route.canSegment = false;
      else break;
    }
    if (sent < datagrams.length) this.plain.send(datagrams.slice(sent), to);
  }

  close(): Promise<void> {
    this.#isOpen = false;
    return this.plain.close();
  }

  /** Takes what the runtime has received, and on Deno what waits behind it, since its own call is slow. */
  receive(bytes: Uint8Array, from: UdpAddress): void {
    this.#split(bytes, 0, bytes.length, from);
    if (!this.#readsAhead || !this.#isOpen || bytes.length > WORTHWHILE_BYTES) return;
    const messages = incoming ??= createIncoming(this.libc);
    const count = this.libc.recvmmsg(this.descriptor, messages.bytes, MESSAGES_PER_CALL, MSG_DONTWAIT, null);
    for (let index = 0; index < count; index++) {
      const header = index * HEADER.words, at = messages.dataAt + index * MAX_UDP_BYTES;
      const sender = this.#senderOf(messages, index);
      messages.words[header + HEADER.nameLength] = SOCKADDR_BYTES;
      if (sender) this.#split(messages.bytes, at, at + messages.words[header + HEADER.length], sender);
      else this.#readsAhead = false;
    }
  }

  /** The kernel joins datagrams of one sender and one size, but for the last. A packet states its own. */
  #split(bytes: Uint8Array, at: number, end: number, from: UdpAddress): void {
    const size = packetBytesOf(bytes, at);
    const step = size > 0 && at + size < end && packetBytesOf(bytes, at + size) > 0 ? size : end - at;
    for (; at < end && this.#isOpen; at += step) {
      this.handlers.onDatagram(step === bytes.length ? bytes : bytes.subarray(at, Math.min(at + step, end)), from);
    }
  }

  #senderOf({ words, names }: Messages, index: number): UdpAddress | undefined {
    const known = this.#fromName, at = extraOf(index) + EXTRA.name;
    let isKnown = this.#from !== undefined;
    for (let word = 0; word < known.length; known[word] = words[at + word++]) {
      isKnown &&= known[word] === words[at + word];
    }
    return isKnown ? this.#from : this.#from = decodeSockaddr(names[index]);
  }

  #routeTo(to: UdpAddress): Route {
    let route = this.#routes.get(to);
    if (route) return route;
    const name = encodeSockaddr(this.libc, to.address, to.port);
    this.#routes.set(to, route = { name, canSegment: this.#canSegment && name !== undefined });
    return route;
  }
}

/** Lays out datagrams from `first` on, with each run of one size as a message, and returns how many messages it made. */
function stage(messages: Messages, datagrams: Uint8Array[], first: number, { name, canSegment }: Route): number {
  const { bytes } = messages;
  let count = 0, at = messages.dataAt, next = first;
  for (; count < MESSAGES_PER_CALL && next < datagrams.length && at + MAX_UDP_BYTES <= bytes.length; count++) {
    const start = at, size = datagrams[next].length;
    const most = canSegment ? Math.max(1, Math.min(MAX_SEGMENTS, Math.floor(MAX_JOINED_BYTES / size))) : 1;
    for (const end = Math.min(next + most, datagrams.length); next < end && datagrams[next].length <= size;) {
      const datagram = datagrams[next++];
      bytes.set(datagram, at);
      at += datagram.length;
      if (datagram.length < size) break;
    }
    messages.describe(count, start, at - start, size);
    messages.names[count].set(name!);
    datagramsThrough[count] = next;
  }
  return count;
}

function createIncoming(libc: Libc): Messages {
  const messages = new Messages(libc, MESSAGES_PER_CALL * MAX_UDP_BYTES);
  for (let index = 0; index < MESSAGES_PER_CALL; index++) {
    messages.describe(index, messages.dataAt + index * MAX_UDP_BYTES, MAX_UDP_BYTES, MAX_UDP_BYTES);
  }
  return messages;
}

/** Binds a socket with `bind`, and gives it offload if its descriptor is found. */
export async function bindOffloaded(
  libc: Libc,
  handlers: UdpHandlers,
  bind: (handlers: UdpHandlers) => Promise<UdpSocket>,
): Promise<UdpSocket> {
  const find = expectSocket(libc);
  let offloaded: OffloadedSocket | undefined = undefined;
  const plain = await bind({
    onUnsendable: handlers.onUnsendable,
    onDatagram: (bytes, from) => offloaded ? offloaded.receive(bytes, from) : handlers.onDatagram(bytes, from),
  });
  const descriptor = find(plain.local.address, plain.local.port);
  return descriptor === undefined ? plain : offloaded = new OffloadedSocket(libc, descriptor, plain, handlers);
}
