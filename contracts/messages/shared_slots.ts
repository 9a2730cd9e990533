/** Members that many messages have. On the wire each key is the member's name. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import type { RecordOf, Slot } from "../../cache/codec/records.ts";

/** What every message has. */
export interface Versioned<Version extends string> {
  /** Tells it from the other messages. */
  schemaVersion: Version;
}

/** A request, or the answer to one. */
export interface Exchange<Version extends string> extends Versioned<Version> {
  /** The id of the request, which its answer or refusal echoes. */
  messageId: string;
}

/** The member that tells messages apart. It comes first. */
export function version<const Version extends string>(name: Version): Slot<Version, string, false> {
  return c.slot("schemaVersion", c.literal(name));
}

/** The wire form of a message: its `schemaVersion`, then these members. */
export function message<const Version extends string, Slots extends Record<string, Slot<unknown, string>>>(
  name: Version,
  members: Slots,
): Codec<RecordOf<{ schemaVersion: Slot<Version, string, false> } & Slots>> {
  return c.keyed(name, { schemaVersion: version(name), ...members }) as never;
}

/** A member that is left out when it is unset, since upstream's TypeScript refuses nil. Nil reads as unset. */
export function optional<T>(key: string, codec: Codec<T>): Slot<T, string, true> {
  return c.slot(key, codec, { optional: true });
}

/** A member that is always written, and has a default when a peer leaves it out or sends nil. */
export function defaulted<T>(key: string, codec: Codec<T>, value: NoInfer<T>): Slot<T, string, false> {
  return c.slot(key, codec, { optional: true, default: value });
}

/** A member that is always written, as nil when it is unset. */
export function nullable<T>(key: string, codec: Codec<T>): Slot<T | null, string, false> {
  return c.slot(key, c.nullable(codec));
}

/** A member that is null when it is unset, but is then left out. */
export function omittedIfNull<T>(key: string, codec: Codec<T>): Slot<T | null, string, false> {
  return defaulted(key, c.nullable(codec), null);
}

/** A member that may be undefined, but is then written as nil. */
export function nilIfUnset<T>(key: string, codec: Codec<T>): Slot<T, string, true> {
  return optional(key, c.nullable(codec) as Codec<T>);
}

/** The id that a reply echoes. It may be blank, since Python's sometimes is. */
export const messageId: Slot<string, string, false> = c.slot("messageId", c.string);
