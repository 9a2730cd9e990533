import type { AnyDocument } from "../../cache/document.ts";
import type { CultNetErrorMessage, SchemaDescriptor } from "../../contracts/mod.ts";
import { checkOptions, is, rule, type Rules } from "../../internal/options.ts";
import { LISTEN_RULES } from "../../transport/listen_rules.ts";
import type { ListenOptions } from "../../transport/options.ts";
import type { TransportProfileOptions } from "../../transport/profile.ts";
import { IDENTITY_RULES, type IdentityOptions, randomRuntimeId } from "../identity.ts";
import type { MessageService } from "../message_service.ts";
import type { Peer } from "../peer.ts";
import { VerseHost, type VerseOptions } from "../directory/verse_host.ts";
import { unregisteredOperations } from "../operations/cultnet.ts";
import type { ShardOptions } from "./shards.ts";

/** One record that a peer wants to read or write. */
export interface Access<User = unknown> {
  /** Who asks. */
  readonly peer: Peer<User>;
  /** What for. `canRead` is asked about the first two, and `canWrite` about the others. */
  readonly action: "read" | "subscribe" | "put" | "delete";
  /** The record's type. */
  readonly document: AnyDocument;
  /** The record's key. */
  readonly key: string;
}

/** One record that a peer wants to put or delete. A value is decoded only if it is looked at. */
export interface WriteAccess<User = unknown> extends Access<User> {
  /** The value to be stored, or undefined for a delete. */
  readonly value: unknown;
  /** The value that is stored now, if any. Should it change before the write is made, the hook is asked again. */
  readonly previous: unknown;
}

/** Decides an access. Anything but `true` refuses it. */
export type AccessHook<User = unknown> = (access: Access<User>) => boolean | Promise<boolean>;

/** A refusal that the server sent. */
export interface RefusalReport<User = unknown> {
  /** Who was refused. It may not have authenticated. */
  readonly peer: Peer<User | undefined>;
  /** What it was sent. */
  readonly response: CultNetErrorMessage;
}

/** What the server did to a peer at one of its limits. */
export interface LimitReport<User = unknown> {
  /** Who met the limit. It may not have authenticated. */
  readonly peer: Peer<User | undefined>;
  /** The option that sets it. */
  readonly limit: "maxRequestsPerSecond" | "maxBufferedBytes" | "maxSubscriberBytes";
  /** What was done. A peer that goes on being slowed is reported once a minute. */
  readonly action: "slowed" | "refused" | "disconnected";
}

/** What a connection shows to `authenticate`. */
export interface Login {
  /** The `token` of a Cultwire client, if it has one. */
  readonly token: string | undefined;
  /** The headers of a WebSocket's opening request, such as its cookies. Other transports have none. */
  readonly headers: Headers;
  /** The IP address that it comes from. */
  readonly address: string;
}

/** Why a peer has gone. */
export interface Departure {
  /** It `closed` the connection, the link was `lost`, the host `dismissed` it, or the server's `shutdown` ended it. */
  readonly code: "closed" | "lost" | "dismissed" | "shutdown";
  /** The same for people. After `closed` it is the peer's own text. */
  readonly reason: string;
}

/** Options of `serve`. Those of `listen`, such as `connectionKey`, apply to every address. */
export interface ServeOptions<User = unknown> extends ListenOptions, IdentityOptions {
  /**
   * The addresses to serve on. One that is not loopback needs `authenticate`, a `canRead` hook, `public`, or a gate that
   * its transport has: `connectionKey` for RUDP, `canUpgrade` for WebSocket.
   * With none, peers come through {@linkcode Server.upgrade} alone.
   *
   * @default {["rudp://127.0.0.1:0"]}
   */
  readonly listen?: readonly string[];
  /** What the transport profile in hello says besides the addresses, such as the host that peers should dial. */
  readonly profile?: TransportProfileOptions;
  /** Entries to add to the schema catalog. One replaces the entry that has its id. */
  readonly schemas?: readonly SchemaDescriptor[];
  /**
   * Says who a connection is, once, before anything but the rendezvous is served. Its result becomes `peer.user`.
   * Undefined, or any other falsy result, refuses the connection; throw `Refused` to say why.
   */
  readonly authenticate?: (login: Login) => User | undefined | null | false | Promise<User | undefined | null | false>;
  /**
   * How long a connection may take to authenticate before it is closed.
   *
   * @default {10000}
   */
  readonly loginTimeoutMs?: number;
  /**
   * The logins of one IPv4 address or IPv6 /64 that may be refused in a minute. Past this, `authenticate` is not asked
   * until the minute is over. A proxy on this machine gives the address last in `X-Forwarded-For`.
   *
   * @default {30}
   */
  readonly maxFailedLogins?: number;
  /** Hears of each peer once it is in `server.peers`. Its requests wait for this, and it is closed if this throws. */
  readonly onConnect?: (peer: Peer<User>) => unknown;
  /** Hears once of each such peer after it has gone and its writes are done. `server.close()` waits for it. */
  readonly onDisconnect?: (peer: Peer<User>, departure: Departure) => unknown;
  /**
   * Which records a peer may read. The rest are left out of all that it is sent.
   *
   * @default {true}
   */
  readonly canRead?: boolean | AccessHook<User>;
  /**
   * Which records a peer may put or delete, or `true` for all.
   *
   * @default {false}
   */
  readonly canWrite?: boolean | ((access: WriteAccess<User>) => boolean | Promise<boolean>);
  /**
   * Serves anyone who can reach the address, even beyond this machine.
   *
   * @default {false}
   */
  readonly public?: boolean;
  /**
   * The largest snapshot. A larger one is refused, never cut short, and so is a put that no snapshot could return.
   * `maxFrameBytes`, or an eighth of `maxBufferedBytes`, applies instead when it is lower. A Cultwire client's
   * subscriptions and replicas are sent in parts, and may be of any size.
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
   * The memory for all peers together: what waits to be sent or read, requests under way and subscriptions. As it
   * fills, each peer is held to an equal share. Peers that read nothing while others wait are disconnected, and so are
   * the largest if it is passed. By default it is 256 MiB, or more if `maxSnapshotBytes` or `maxFrameBytes` is raised.
   *
   * @default {268435456}
   */
  readonly maxBufferedBytes?: number;
  /**
   * The messages that one peer may send in a second. A peer past it is read more slowly, and loses nothing.
   *
   * @default {250000}
   */
  readonly maxRequestsPerSecond?: number;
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
  /** Makes it an authority of a Verse and its own rendezvous, which `dialVerse` and upstream's clients need. */
  readonly verse?: VerseOptions;
  /** What else it answers, such as operations or catalogs. */
  readonly services?: readonly MessageService[];
  /** Hears of a peer that meets a limit on rate or memory. By default it is a line on `console.warn`. */
  readonly onLimit?: (report: LimitReport<User>) => unknown;
  /** Hears of every refusal that is sent. */
  readonly onRefusal?: (report: RefusalReport<User>) => unknown;
  /**
   * Hears of the server's own faults, such as a full disk or a hook that throws. Peers learn none of their details.
   *
   * @default {console.error}
   */
  readonly onError?: (error: unknown) => void;
}

const HOOK = is.either(is.boolean, is.function);

const SERVE_RULES: Rules<ServeOptions> = {
  listen: is.list(is.string),
  authenticate: is.function,
  loginTimeoutMs: is.count,
  maxFailedLogins: is.count,
  onConnect: is.function,
  onDisconnect: is.function,
  canRead: HOOK,
  canWrite: HOOK,
  public: is.boolean,
  services: is.list(rule("a service", (service) => is.function.accepts(Object(service).handle))),
  shards: is.list(is.object),
  profile: is.object,
  verse: is.object,
  schemas: is.list(is.object),
  maxSnapshotBytes: is.count,
  maxSnapshotDocuments: is.count,
  maxSubscriberBytes: is.count,
  maxBufferedBytes: is.count,
  maxRequestsPerSecond: is.count,
  maxSubscriptions: is.count,
  maxHistoryBytes: is.count,
  onLimit: is.function,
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
  maxBufferedBytes: 256 * 2 ** 20,
  maxRequestsPerSecond: 250_000,
  // Requests that wait to be read count against the budget, and a server reads them at once unless it is behind.
  maxUnreadBytes: 2 ** 20,
  maxSubscriptions: 1024,
  loginTimeoutMs: 10_000,
  maxFailedLogins: 30,
  onLimit: ({ peer: { address, port }, limit, action }: LimitReport): unknown =>
    console.warn(`Cultwire ${action} the peer at ${address} port ${port}, because of ${limit}`),
  maxHistoryBytes: 16 * 2 ** 20,
};

/** {@linkcode ServeOptions} with the defaults filled in. */
export type ServerSettings =
  & ServeOptions
  & { readonly verseHost: VerseHost | undefined }
  & Required<Pick<ServeOptions, "runtimeId" | "services" | keyof typeof DEFAULTS>>;

/** Fills in the defaults, and throws for an option that cannot work. */
export function resolveServeOptions(options: ServeOptions): ServerSettings {
  checkOptions(options, "serve", SERVE_RULES);
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  const services = [...options.services ?? []];
  const runtimeId = options.runtimeId || randomRuntimeId();
  const verseHost = options.verse && new VerseHost(options.verse, runtimeId, services);
  if (verseHost) services.unshift(verseHost);
  if (verseHost || services.some(({ versions }) => versions.includes("cultnet.operation_request.v0"))) {
    services.push({ ...unregisteredOperations, guarded: true });
  }
  const { maxSnapshotBytes = 0, maxFrameBytes = 0 } = options;
  const maxBufferedBytes = Math.max(DEFAULTS.maxBufferedBytes, 8 * maxSnapshotBytes, 4 * maxFrameBytes);
  return { ...DEFAULTS, maxBufferedBytes, ...given, runtimeId, services, verseHost };
}
