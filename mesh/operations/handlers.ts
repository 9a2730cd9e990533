/** What a host writes to implement a service. */

import type { DurableCommand } from "./durable.ts";
import type { Infer } from "../../cache/codec/create.ts";
import type { OperationError } from "../../error/operation.ts";
import type { InputOf, Operation } from "./declaration.ts";
import type { Peer } from "../peer.ts";

/** Who asks for what. Exactly one of `peer` and `request` is set. */
export interface CallOrigin {
  /** What is called. */
  readonly operation: Operation;
  /** The other end of a CultNet connection. */
  readonly peer: Peer | undefined;
  /** The HTTP request, whose body has been read. */
  readonly request: Request | undefined;
}

/** What a handler is given beside its input. */
export interface Call<Op extends Operation = Operation> extends CallOrigin {
  /** The name that `authorize` gave the caller, or else that of `peer.user`: itself, or its `id` or `userId`. */
  readonly viewer: string | undefined;
  /** Aborts when the deadline passes, the caller gives up or the link is lost. Its reason is an `OperationError`. */
  readonly signal: AbortSignal;
  /** A command's idempotency key, to pass on to another system that takes one. */
  readonly key: string | undefined;
  /** The version that the caller last saw, `"*"` if any will do, or null if it expects no record. Pass it to the cache's write. */
  readonly ifVersion: Op["conditional"] extends false ? undefined : string | null | undefined;
  /** Makes one of the operation's declared errors, for the handler to throw. */
  readonly error: <Type extends keyof Op["throws"] & string>(
    type: Type,
    data: Infer<Op["throws"][Type]>,
    message?: string,
    options?: { readonly path?: string; readonly retryable?: boolean },
  ) => OperationError;
  /** Says how to read the output as it now stands, which a `VersionConflict` then carries as `current`. */
  readonly onConflict: (current: () => Produced<Op> | undefined | Promise<Produced<Op> | undefined>) => void;
  /** Says that the command has had an effect. An error thrown later is then replayed, and does not free the key. */
  readonly committed: () => void;
}

/** What a handler gives. Each partial field may be a function. */
export type Produced<Op extends Operation> = Infer<Op["output"]>;

/** The function that runs an operation. One that declares no output may return nothing. */
export type Handler<Op extends Operation> = (
  input: InputOf<Op>,
  call: Call<Op>,
) => Op["kind"] extends "stream" ? AsyncIterable<Produced<Op>> | Iterable<Produced<Op>>
  : [Produced<Op>, Record<string, never>] extends [Record<string, never>, Produced<Op>] ? unknown
  : Produced<Op> | Promise<Produced<Op>>;

/** A handler for each of a service's operations. */
export type Handlers<Operations extends Record<string, Operation>> = {
  readonly [Name in keyof Operations]: Handler<Operations[Name]>;
};

/** Options of `implementService`. */
export interface ServiceOptions {
  /**
   * Decides each call, replays included. A name allows it and becomes the `viewer`, whose idempotency keys are its own.
   * `true` allows it as `peer.user`; with no user, that is not enough for a command that has a key. Anything else is
   * `permission_denied`, and the hook may throw an `OperationError` such as `unauthenticated`.
   */
  readonly authorize?: (origin: CallOrigin) => string | boolean | undefined | Promise<string | boolean | undefined>;
  /**
   * Hears of each failure that leaves as `internal`. Callers learn none of its details.
   *
   * @default {console.error}
   */
  readonly onError?: (error: unknown, origin: CallOrigin) => void;
  /**
   * The largest request.
   *
   * @default {1048576}
   */
  readonly maxRequestBytes?: number;
  /**
   * The most operations in one batch.
   *
   * @default {50}
   */
  readonly maxBatchOperations?: number;
  /**
   * The most operations under way, on all bindings together. Each 16 KiB of a request counts as one more, so this bounds
   * memory too. Past it, requests end in a `resource_exhausted` that is retryable.
   *
   * @default {4096}
   */
  readonly maxConcurrent?: number;
  /**
   * The memory for the answers that repeated commands are given. Each is kept for 24 hours, or until the room is
   * needed. A viewer that holds over a sixteenth of it gives up its own oldest answers before anyone else loses one.
   *
   * @default {67108864}
   */
  readonly maxReplayBytes?: number;
}

/** An operation with its handler. */
export interface HandledOperation {
  readonly operation: Operation;
  readonly handler: (input: unknown, call: Call) => unknown;
  /** Set if the handler keeps its answers in a cache. */
  readonly durable: DurableCommand | undefined;
}

/** {@linkcode ServiceOptions} with the defaults filled in, and what is served. */
export interface ServiceSettings
  extends Required<Omit<ServiceOptions, "authorize">>, Pick<ServiceOptions, "authorize"> {
  readonly id: string;
  readonly routes: ReadonlyMap<string, HandledOperation>;
}
