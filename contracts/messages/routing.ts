/** Shards as catalogs and routing hints describe them. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { defaulted, nullable, omittedIfNull, optional } from "./shared_slots.ts";
import { key, text, texts, type Unlisted } from "../write_rules.ts";

/** Which node owns a part of the data, and where to reach it. */
export interface ShardDescriptor {
  /** The shard's name. */
  shardId: string;
  /** The runtime that commits its writes. */
  ownerRuntimeId: string;
  /** Rises when the owner changes. */
  epoch: bigint;
  /** Whether the node that answered is the primary. */
  isPrimary: boolean;
  /** The schemas that the shard owns; empty means all. */
  schemaIds: string[];
  /** What its keys begin with; null or empty means anything. */
  keyPrefix: string | null;
  /** Where writes go. */
  primaryEndpoints: string[];
  /** The nodes that follow its log. */
  replicaEndpoints: string[];
  /** The nodes that serve only reads. */
  readReplicaEndpoints: string[];
  /** Where it is. */
  region: string | null;
  /** Sent only by Rust and TypeScript peers. */
  authorityLeaseId?: string;
}

/** Where a refused write should go instead. */
export interface RoutingHint {
  /** The shard that owns the record, if the peer knows it. */
  shard: ShardDescriptor | null;
  /** A newer peer may give other reasons. */
  reason: "not_primary" | "stale_epoch" | Unlisted;
}

function shard(unset: typeof nullable): Codec<ShardDescriptor> {
  return c.keyed("ShardDescriptor", {
    shardId: c.slot("shardId", text),
    ownerRuntimeId: c.slot("ownerRuntimeId", text),
    epoch: c.slot("epoch", c.int64),
    isPrimary: defaulted("isPrimary", c.bool, false),
    schemaIds: defaulted("schemaIds", texts, []),
    keyPrefix: unset("keyPrefix", key),
    primaryEndpoints: defaulted("primaryEndpoints", texts, []),
    replicaEndpoints: defaulted("replicaEndpoints", texts, []),
    readReplicaEndpoints: defaulted("readReplicaEndpoints", texts, []),
    region: unset("region", text),
    authorityLeaseId: optional("authorityLeaseId", text),
  });
}

/** The wire form of a shard in a catalog, where upstream's TypeScript refuses nil. */
export const ListedShard: Codec<ShardDescriptor> = shard(omittedIfNull);

/** The wire form of a routing hint, which carries every key. */
export const RoutingHintCodec: Codec<RoutingHint> = c.keyed("RoutingHint", {
  shard: nullable("shard", shard(nullable)),
  reason: c.slot("reason", c.string),
});
