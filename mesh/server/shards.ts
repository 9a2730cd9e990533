/** Which shard a record belongs to, and whether this node may write it. */

import type { AnyDocument } from "../../cache/document.ts";
import { checkOptions, checkValue, invalidOption, is, rule, type Rules } from "../../internal/options.ts";
import { quoted } from "../../internal/printable.ts";
import { encodeCultNetMessage } from "../../contracts/message.ts";
import type { ShardDescriptor } from "../../contracts/messages/routing.ts";
import { DIAL_RULES, type DialOptions } from "../client/options.ts";
import { invalidField, Refused } from "../../error/refused.ts";
import { ShardLog } from "./shard_log.ts";
import type { DocumentNames } from "../wire_documents.ts";

/** One part of the records, and this node's place in it. Nothing elects a primary: the host says which node it is. */
export interface ShardOptions {
  /** The shard's name on every node. */
  readonly shardId: string;
  /**
   * Raise it on every node when the primary changes.
   *
   * @default {1}
   */
  readonly epoch?: number | bigint;
  /** The schemas that it holds. By default it holds all. */
  readonly schemaIds?: readonly string[];
  /** What its keys begin with. */
  readonly keyPrefix?: string;
  /**
   * Whether this node takes its writes.
   *
   * @default {true}
   */
  readonly isPrimary?: boolean;
  /** The primary's `runtimeId`. By default it is this node's, or on another node the `shardId`. */
  readonly ownerRuntimeId?: string;
  /** Where the primary is. Routing hints, `follow` and `forward` use them. */
  readonly primaryEndpoints?: readonly string[];
  /** Where its replicas are. */
  readonly replicaEndpoints?: readonly string[];
  /** Where its read replicas are. */
  readonly readReplicaEndpoints?: readonly string[];
  /** Where in the world it is. */
  readonly region?: string;
  /** Makes this node's records of the shard a copy of the primary's. Those that the primary lacks are deleted. */
  readonly follow?: boolean;
  /**
   * How long a follower that has caught up waits before it asks again.
   *
   * @default {250}
   */
  readonly pollMs?: number;
  /** Passes writes on to the primary, instead of refusing them with a routing hint. */
  readonly forward?: boolean;
  /** How to dial the primary, such as with a `connectionKey`. */
  readonly dial?: DialOptions;
}

const TEXTS = is.list(is.string);

const SHARD_RULES: Rules<ShardOptions> = {
  shardId: is.text,
  epoch: rule("a whole number", (epoch) => typeof epoch === "bigint" || Number.isSafeInteger(epoch)),
  schemaIds: TEXTS,
  keyPrefix: is.string,
  isPrimary: is.boolean,
  ownerRuntimeId: is.text,
  primaryEndpoints: TEXTS,
  replicaEndpoints: TEXTS,
  readReplicaEndpoints: TEXTS,
  region: is.string,
  follow: is.boolean,
  pollMs: is.timeout,
  forward: is.boolean,
  dial: is.object,
};

/** A shard on this node. */
export interface Shard {
  readonly options: ShardOptions;
  readonly descriptor: ShardDescriptor;
  readonly documents: ReadonlySet<AnyDocument>;
  readonly log: ShardLog;
}

function describe(options: ShardOptions, runtimeId: string): ShardDescriptor {
  checkOptions(options, "serve a shard", SHARD_RULES);
  checkOptions(options.dial, "dial a primary", DIAL_RULES);
  const { shardId, epoch = 1, isPrimary = true, primaryEndpoints = [], follow, forward } = options;
  if ((follow || forward) && (isPrimary || primaryEndpoints.length === 0)) {
    throw invalidOption(follow ? "follow" : "forward", "set together with isPrimary: false and primaryEndpoints");
  }
  return {
    shardId: checkValue("shardId", shardId, is.text),
    ownerRuntimeId: options.ownerRuntimeId ?? (isPrimary ? runtimeId : shardId),
    epoch: BigInt(epoch),
    isPrimary,
    schemaIds: [...options.schemaIds ?? []],
    keyPrefix: options.keyPrefix || null,
    primaryEndpoints: [...primaryEndpoints],
    replicaEndpoints: [...options.replicaEndpoints ?? []],
    readReplicaEndpoints: [...options.readReplicaEndpoints ?? []],
    region: options.region || null,
  };
}

/** Whether a key is within a shard's prefix. */
export function holdsKey({ descriptor: { keyPrefix } }: Shard, key: string): boolean {
  return keyPrefix === null || key.startsWith(keyPrefix);
}

/** Refuses a request that knows the shard by another epoch. */
export function checkEpoch({ descriptor: shard }: Shard, epoch: bigint | null | undefined): void {
  if ((epoch ?? shard.epoch) === shard.epoch) return;
  const text = `Shard ${quoted(shard.shardId)} is at epoch ${shard.epoch}, not ${epoch}`;
  throw new Refused(text, undefined, { shard, reason: "stale_epoch" });
}

/** The shards of one node. */
export class Shards {
  readonly all: readonly Shard[];

  constructor(given: readonly ShardOptions[], names: DocumentNames, runtimeId: string, maxLogBytes: number) {
    if (given.length === 0 || new Set(given.map(({ shardId }) => shardId)).size < given.length) {
      throw invalidOption("shards", "one or more shards, each with its own shardId");
    }
    this.all = given.map((options) => ({
      options,
      descriptor: describe(options, runtimeId),
      documents: new Set(names.aliased(options.schemaIds?.length ? options.schemaIds : undefined)),
      log: new ShardLog(maxLogBytes),
    }));
    // A descriptor that cannot be sent is the host's fault, and is better found now.
    const shards = this.all.map(({ descriptor }) => descriptor);
    encodeCultNetMessage({ schemaVersion: "cultnet.shard_catalog_response.v0", messageId: "0", shards });
  }

  /** The shard that a record belongs to, if any. */
  owner(document: AnyDocument, key: string): Shard | undefined {
    for (const shard of this.all) if (shard.documents.has(document) && holdsKey(shard, key)) return shard;
  }

  /** The shard that every record of these types belongs to, if there is one whatever their keys. */
  soleOwner(documents: readonly AnyDocument[]): Shard | undefined {
    const shard = this.all.find((shard) => documents.some((document) => shard.documents.has(document)));
    const holdsAll = shard?.descriptor.keyPrefix === null && documents.every((each) => shard.documents.has(each));
    return holdsAll ? shard : undefined;
  }

  /** The shard with this id, if any. */
  named(shardId: string): Shard | undefined {
    return this.all.find(({ descriptor }) => descriptor.shardId === shardId);
  }

  /** The shard that a read is limited to, if it names one. It refuses an unknown shard or epoch. */
  askedFor({ shardId, shardEpoch }: { shardId?: string | null; shardEpoch?: bigint | null }): Shard | undefined {
    if (!shardId) return undefined;
    const shard = this.named(shardId);
    if (!shard) throw invalidField("shardId", `This server has no shard ${quoted(shardId)}`);
    checkEpoch(shard, shardEpoch);
    return shard;
  }
}
