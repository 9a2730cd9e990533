import * as c from "../cache/c.ts";
import type { Codec } from "../cache/codec.ts";
import { defaulted, optional, strings } from "./shared_slots.ts";

/** Which node owns a part of the data, and where to reach it. */
export interface ShardDescriptor {
  shardId: string;
  ownerRuntimeId: string;
  epoch: bigint;
  /** Whether the node that answered is the primary. */
  isPrimary: boolean;
  /** The schemas that the shard owns; empty means all. */
  schemaIds: string[];
  keyPrefix: string | null;
  primaryEndpoints: string[];
  replicaEndpoints: string[];
  readReplicaEndpoints: string[];
  region: string | null;
  /** Sent only by Rust and TypeScript peers. */
  authorityLeaseId?: string;
}

/** Where a refused write should go instead. */
export interface RoutingHint {
  shard: ShardDescriptor | null;
  /** A newer peer may give other reasons. */
  reason: "not_primary" | "stale_epoch" | (string & Record<never, never>);
}

const Shard: Codec<ShardDescriptor> = c.keyed("ShardDescriptor", {
  shardId: c.slot("shardId", c.string),
  ownerRuntimeId: c.slot("ownerRuntimeId", c.string),
  epoch: c.slot("epoch", c.int64),
  isPrimary: defaulted("isPrimary", c.bool, false),
  schemaIds: defaulted("schemaIds", strings, []),
  keyPrefix: c.slot("keyPrefix", c.nullable(c.string)),
  primaryEndpoints: defaulted("primaryEndpoints", strings, []),
  replicaEndpoints: defaulted("replicaEndpoints", strings, []),
  readReplicaEndpoints: defaulted("readReplicaEndpoints", strings, []),
  region: c.slot("region", c.nullable(c.string)),
  authorityLeaseId: optional("authorityLeaseId", c.string),
});

/** The wire form of a routing hint. */
export const RoutingHintCodec: Codec<RoutingHint> = c.keyed("RoutingHint", {
  shard: c.slot("shard", c.nullable(Shard)),
  reason: c.slot("reason", c.string),
});
