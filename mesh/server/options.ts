import type { AnyDocument } from "../../cache/document.ts";
import type { CultNetErrorMessage, SchemaDescriptor } from "../../contracts/mod.ts";
import { checkOptions, is, rule, type Rules } from "../../internal/options.ts";
import { LISTEN_RULES, type ListenOptions } from "../../transport/options.ts";
import type { TransportProfileOptions } from "../../transport/profile.ts";
import { IDENTITY_RULES, type IdentityOptions, randomRuntimeId } from "../identity.ts";
import type { MessageService } from "../message_service.ts";
import type { Peer } from "../peer.ts";
import { unregisteredOperations } from "../operations/cultnet.ts";
import type { ShardOptions } from "./shards.ts";

/** One record that a peer wants to read or write. */
export interface Access {
  /** Who asks. */
  readonly peer: Peer;
  /** What for. `canRead` is asked about the first two, and `canWrite` about the others. */
  readonly action: "read" | "subscribe" | "put" | "delete";
  /** The record's type. */
  readonly document: AnyDocument;
  /** The record's key. */
  readonly key: string;
}

/** Decides an access. Anything but `true` refuses it. */
export type AccessHook = (access: Access) => boolean | Promise<boolean>;

/** A refusal that the server sent. */
export interface RefusalReport {
  /** Who was refused. */
  readonly peer: Peer;
  /** What it was sent. */
  readonly response: CultNetErrorMessage;
}

/** Options of `serve`. Those of `listen`, such as `connectionKey`, apply to every address. */
export interface ServeOptions extends ListenOptions, IdentityOptions {
  /**
   * The addresses to serve on. One that is not loopback needs a `canRead` hook, `public`, or for RUDP a `connectionKey`.
   *
   * @default {["rudp://127.0.0.1:0"]}
   */
  readonly listen?: readonly string[];
  /** What the transport profile in hello says besides the addresses, such as the host that peers should dial. */
  readonly profile?: TransportProfileOptions;
  /** Entries to add to the schema catalog. One replaces the entry that has its id. */
  readonly schemas?: readonly SchemaDescriptor[];
  /**
   * Which records a peer may read. The rest are left out of all that it is sent.
   *
   * @default {true}
   */
  readonly canRead?: boolean | AccessHook;
  /**
   * Which records a peer may put or delete, or `true` for all.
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
  /**
   * The changes that may wait for one peer. Past this, a subscription that has more to send is ended with an error.
   *
   * @default {16777216}
   */
  readonly maxSubscriberBytes?: number;
  /**
   * The most subscriptions on one connection.
   *
   * @default {1024}
   */
  readonly maxSubscriptions?: number;
  /**
   * The recent writes that are kept for each shard's replicas, and the replaced records that are kept for cursors.
   * More lets a replica or a cursor be further behind before it has to start again.
   *
   * @default {16777216}
   */
  readonly maxHistoryBytes?: number;
  /**
   * How the records are divided. A record belongs to the first shard that matches it.
   *
   * @default {[{ shardId: "primary" }]}
   */
  readonly shards?: readonly ShardOptions[];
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

const HOOK = is.either(is.boolean, is.function);

const SERVE_RULES: Rules<ServeOptions> = {
  listen: rule("an array of one or more URLs", (urls) => is.list(is.string).accepts(urls) && (urls as []).length > 0),
  canRead: HOOK,
  canWrite: HOOK,
  public: is.boolean,
  services: is.list(rule("a service", (service) => is.function.accepts(Object(service).handle))),
  shards: is.list(is.object),
  profile: is.object,
  schemas: is.list(is.object),
  maxSnapshotBytes: is.count,
  maxSnapshotDocuments: is.count,
  maxSubscriberBytes: is.count,
  maxSubscriptions: is.count,
  maxHistoryBytes: is.count,
  onRefusal: is.function,
  onError: is.function,
  ...IDENTITY_RULES,
  ...LISTEN_RULES,
};

const DEFAULTS = {
  listen: ["rudp://127.0.0.1:0"],
  onError: (error: unknown): void => console.error(error),
  maxSnapshotBytes: 32 * 2 ** 20,
  maxSnapshotDocuments: 1_000_000,
  maxSubscriberBytes: 16 * 2 ** 20,
  maxSubscriptions: 1024,
  maxHistoryBytes: 16 * 2 ** 20,
};

/** {@linkcode ServeOptions} with the defaults filled in. */
export type ServerSettings =
  & ServeOptions
  & Required<Pick<ServeOptions, "runtimeId" | "services" | keyof typeof DEFAULTS>>;

/** Fills in the defaults, and throws for an option that cannot work. */
export function resolveServeOptions(options: ServeOptions): ServerSettings {
  checkOptions(options, "serve", SERVE_RULES);
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  const services = [...options.services ?? []];
  if (services.some(({ versions }) => versions.includes("cultnet.operation_request.v0"))) {
    services.push({ ...unregisteredOperations, guarded: true });
  }
  return { ...DEFAULTS, ...given, runtimeId: options.runtimeId || randomRuntimeId(), services };
}
