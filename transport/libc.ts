import process from "node:process";
import { isWhollyGranted } from "./permissions.ts";

const SIGNATURES = {
  socket: ["i32", "i32", "i32"],
  close: ["i32"],
  dup3: ["i32", "i32", "i32"],
  getsockname: ["i32", "buffer", "buffer"],
  getsockopt: ["i32", "i32", "i32", "buffer", "buffer"],
  setsockopt: ["i32", "i32", "i32", "buffer", "i32"],
  sendmmsg: ["i32", "buffer", "i32", "i32"],
  recvmmsg: ["i32", "buffer", "i32", "i32", "pointer"],
  inet_pton: ["i32", "buffer", "buffer"],
} as const;

type Calls = Record<keyof typeof SIGNATURES, (...args: (number | ArrayBufferView | null)[]) => number>;

/** The socket calls of Linux's C library. The constants and layouts that go with them are those of x86-64 and arm64. */
export interface Libc extends Calls {
  /** This thread's `errno`, as its only element. */
  readonly errno: Int32Array;
  /** Where the memory of a buffer starts. */
  addressOf(buffer: ArrayBuffer): bigint;
}

interface BunFfi {
  dlopen(name: string, symbols: object): { symbols: Calls & { __errno_location(): number } };
  ptr(buffer: ArrayBuffer): number;
  toArrayBuffer(pointer: number, offset: number, length: number): ArrayBuffer;
}

const AF_INET = 2, AF_INET6 = 10, SOCK_DGRAM = 2, SOCK_NONBLOCK = 0x800, SOCK_CLOEXEC = 0x80000;
const SO_PROTOCOL = 38, SO_NETNS_COOKIE = 71;
export const SOL_SOCKET = 1, SOL_UDP = 17;
/** The size of a `sockaddr_in6`, which also holds a `sockaddr_in`. */
export const SOCKADDR_BYTES = 28;
/** How many descriptors may be opened while a socket is being bound, before it is not looked for. */
const MAX_SEARCHED_ABOVE = 1024;

let loaded: { libc?: Libc } | undefined;

/** The C library, if this is Linux and calling it needs no prompt. */
export function loadLibc(): Libc | undefined {
  if (process.platform !== "linux" || (process.arch !== "x64" && process.arch !== "arm64")) return undefined;
  // What is sent through it is not checked against a list of hosts, so any limit on the network rules it out too.
  if (!isWhollyGranted("ffi") || !isWhollyGranted("net")) return undefined;
  try {
    loaded ??= { libc: "Deno" in globalThis ? openOnDeno() : openOnBun() };
  } catch {
    loaded = {};
  }
  return loaded.libc;
}

function symbolsWith(argumentsKey: string, resultKey: string): object {
  const entries = Object.entries(SIGNATURES).map((
    [name, types],
  ) => [name, { [argumentsKey]: types, [resultKey]: "i32" }]);
  return { ...Object.fromEntries(entries), __errno_location: { [argumentsKey]: [], [resultKey]: "pointer" } };
}

function openOnDeno(): Libc {
  const { symbols } = Deno.dlopen("libc.so.6", symbolsWith("parameters", "result") as Deno.ForeignLibraryInterface);
  const errno = (symbols.__errno_location as () => Deno.PointerObject)();
  return {
    ...symbols as unknown as Calls,
    errno: new Int32Array(Deno.UnsafePointerView.getArrayBuffer(errno, 4)),
    addressOf: (buffer) => Deno.UnsafePointer.value(Deno.UnsafePointer.of(buffer)),
  };
}

function openOnBun(): Libc {
  const ffi = process.getBuiltinModule("bun:ffi") as BunFfi;
  const { symbols } = ffi.dlopen("libc.so.6", symbolsWith("args", "returns"));
  return {
    ...symbols,
    errno: new Int32Array(ffi.toArrayBuffer(symbols.__errno_location(), 0, 4)),
    addressOf: (buffer) => BigInt(ffi.ptr(buffer)),
  };
}

/** A socket's option; undefined if the descriptor has none such. */
export function getOption(libc: Libc, descriptor: number, level: number, name: number): number | undefined {
  const value = new Int32Array(2), length = Int32Array.of(name === SO_NETNS_COOKIE ? 8 : 4);
  return libc.getsockopt(descriptor, level, name, value, length) === 0 ? value[0] : undefined;
}

/** Sets a socket's option, and returns whether the kernel took it. */
export function setOption(libc: Libc, descriptor: number, level: number, name: number, value: number): boolean {
  return libc.setsockopt(descriptor, level, name, Int32Array.of(value), 4) === 0;
}

/** An address as the kernel takes it; undefined for a name, or for an address with a zone. */
export function encodeSockaddr(libc: Libc, address: string, port: number): Uint8Array | undefined {
  const bytes = new Uint8Array(SOCKADDR_BYTES), family = address.includes(":") ? AF_INET6 : AF_INET;
  bytes.set([family, 0, port >> 8, port]);
  const text = new TextEncoder().encode(`${address}\0`);
  return libc.inet_pton(family, text, bytes.subarray(family === AF_INET ? 4 : 8)) === 1 ? bytes : undefined;
}

/** An address as the runtimes write it; undefined if it has a zone, on which they differ. */
export function decodeSockaddr(bytes: Uint8Array): { address: string; port: number } | undefined {
  const port = bytes[2] << 8 | bytes[3];
  if (bytes[0] === AF_INET) return { address: `${bytes[4]}.${bytes[5]}.${bytes[6]}.${bytes[7]}`, port };
  if (bytes[24] | bytes[25] | bytes[26] | bytes[27]) return undefined;
  const hex = bytes.subarray(8, 24).toHex();
  if (hex.startsWith("00000000000000000000ffff")) {
    return { address: `::ffff:${bytes.subarray(20, 24).join(".")}`, port };
  }
  return { address: new URL(`http://[${hex.match(/..../g)!.join(":")}]`).hostname.slice(1, -1), port };
}

/**
 * Call this before a runtime binds a UDP socket. The function that it returns finds that socket's descriptor, which
 * Deno hides, and only reads to do so. A bound port is exclusive within its network namespace, so no other UDP socket
 * there can have the same address.
 */
export function expectSocket(libc: Libc): (address: string, port: number) => number | undefined {
  // The kernel gives out the lowest free descriptor, so the runtime's socket nearly always takes this one next.
  const likely = libc.socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (likely < 0) return () => undefined;
  const namespace = getOption(libc, likely, SOL_SOCKET, SO_NETNS_COOKIE);
  libc.close(likely);
  return (address, port) => {
    const wanted = encodeSockaddr(libc, address, port), found = new Uint8Array(SOCKADDR_BYTES);
    const length = new Int32Array(1), end = likely + MAX_SEARCHED_ABOVE;
    for (let step = 0; wanted && step < end; step++) {
      const descriptor = (likely + step) % end;
      if (libc.getsockname(descriptor, found.fill(0), length.fill(SOCKADDR_BYTES)) !== 0) continue;
      if (!found.every((byte, index) => byte === wanted[index])) continue;
      if (getOption(libc, descriptor, SOL_SOCKET, SO_PROTOCOL) !== SOL_UDP) continue;
      if (getOption(libc, descriptor, SOL_SOCKET, SO_NETNS_COOKIE) === namespace) return descriptor;
    }
  };
}

/**
 * Frees the port of a socket that a runtime has yet to close, and returns whether it could. The descriptor stays the
 * runtime's, with an unbound socket behind it.
 */
export function freePort(libc: Libc, descriptor: number): boolean {
  const unbound = libc.socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (unbound < 0) return false;
  const isFreed = libc.dup3(unbound, descriptor, SOCK_CLOEXEC) === descriptor;
  libc.close(unbound);
  return isFreed;
}
