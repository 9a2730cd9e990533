import type { AnyDocument } from "../cache/document.ts";
import type { CultNetErrorMessage } from "../contracts/error_message.ts";
import type { ListenOptions } from "../transport/mod.ts";
import type { MessageService } from "./message_service.ts";

/** The other end of a connection. */
export interface Peer {
  /** Its IP address. */
  readonly address: string;
  readonly port: number;
  /** What it called itself in hello, if it sent one. Nothing proves it. */
  readonly runtimeId: string | undefined;
}

/** One record that a peer wants to read or write. */
export interface Access {
  readonly peer: Peer;
  readonly document: AnyDocument;
  readonly key: string;
}

/** Decides an access. Anything but `true` refuses it. */
export type AccessHook = (access: Access) => boolean | Promise<boolean>;

/** A refusal that the server sent. */
export interface RefusalReport {
  readonly peer: Peer;
  readonly response: CultNetErrorMessage;
}

/** Options of `serve`. Those of `listen`, such as `connectionKey`, apply to every address. */
export interface ServeOptions extends ListenOptions {
  /**
   * The addresses to serve on. One that is not loopback needs a `canRead` hook, `connectionKey` or `public`.
   *
   * @default {["rudp://127.0.0.1:0"]}
   */
  readonly listen?: readonly string[];
  /** The server's name in hello. By default it is random. */
  readonly runtimeId?: string;
  /**
   * Which records a peer may read. The rest are left out of its snapshots.
   *
   * @default {true}
   */
  readonly canRead?: boolean | AccessHook;
  /**
   * Which records a peer may write, or `true` for all.
   *
   * @default {false}
   */
  readonly canWrite?: boolean | AccessHook;
  /**
   * Serves anyone who can reach the address, even beyond this machine.
   *
   * @default {false}
   */
  readonly public?: boolean;
  /**
   * The largest snapshot response, which is built whole in memory. A larger one is refused, never cut short, and so is
   * a put that no snapshot could return. `maxFrameBytes` applies instead when it is lower.
   *
   * @default {33554432}
   */
  readonly maxSnapshotBytes?: number;
  /**
   * The most documents in one snapshot.
   *
   * @default {1000000}
   */
  readonly maxSnapshotDocuments?: number;
  /** What else it answers, such as operations or catalogs. */
  readonly services?: readonly MessageService[];
  /** Hears of every refusal that is sent. */
  readonly onRefusal?: (report: RefusalReport) => unknown;
  /**
   * Hears of the server's own faults, such as a full disk or a hook that throws. Peers learn none of their details.
   *
   * @default {console.error}
   */
  readonly onError?: (error: unknown) => void;
}

/** {@linkcode ServeOptions} with the defaults filled in. */
export type ServerSettings =
  & ServeOptions
  & Required<Pick<ServeOptions, "listen" | "runtimeId" | "maxSnapshotBytes" | "maxSnapshotDocuments" | "onError">>;

/** A name for this end of a connection that no other has. */
export function randomRuntimeId(): string {
  return `cultwire-${crypto.randomUUID()}`;
}

/** Fills in the defaults, and throws for an option that cannot work. */
export function resolveServeOptions(options: ServeOptions): ServerSettings {
  const {
    listen = ["rudp://127.0.0.1:0"],
    maxSnapshotBytes = 32 * 1024 * 1024,
    maxSnapshotDocuments = 1_000_000,
    onError = console.error,
  } = options;
  if (!Array.isArray(listen) || listen.length === 0) {
    throw new RangeError("Cannot serve: listen must be an array of one or more URLs");
  }
  for (const [name, bound] of Object.entries({ maxSnapshotBytes, maxSnapshotDocuments })) {
    if (Number.isSafeInteger(bound) && bound > 0) continue;
    throw new RangeError(`Cannot serve: ${name} (${bound}) must be a whole number above 0`);
  }
  for (const name of ["canRead", "canWrite"] as const) {
    if (["undefined", "boolean", "function"].includes(typeof options[name])) continue;
    throw new TypeError(`Cannot serve: ${name} must be a boolean or a function`);
  }
  const runtimeId = options.runtimeId || randomRuntimeId();
  return { ...options, listen, runtimeId, maxSnapshotBytes, maxSnapshotDocuments, onError };
}
