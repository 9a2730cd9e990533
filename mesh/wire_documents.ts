/** Document types and records as they travel. */

import { any } from "../cache/codec/c.ts";
import type { AnyDocument, RawRecord } from "../cache/document.ts";
import type { RawDocumentHeader, RawDocumentRecord, TypedDocumentRecord } from "../contracts/messages/documents.ts";
import { unownedSchema, variantUnsupported } from "../error/refusals.ts";
import { Refused } from "../error/refused.ts";
import { quoted } from "../internal/printable.ts";

/**
 * In a list of ids, it says that they all stand for one type: those before it are that type's ids, and the one after
 * it is its name. No schema is called this, so a server that does not know it passes over it.
 */
const OR_ELSE = "cultwire:or-else";

/** What a server knows of ids that no type declares. */
export interface ForeignIds {
  find(id: string): AnyDocument | undefined;
  /** Hears of an id in a request that means no type. */
  missed(id: string): void;
}

/** Finds the document types that peers mean. Several versions of a schema may share a name, but never an id. */
export class DocumentNames {
  readonly #byId: Map<string, AnyDocument[]>;
  readonly #byVersion: Map<string, AnyDocument[]>;
  readonly #byName: Map<string, AnyDocument[]>;

  constructor(readonly all: readonly AnyDocument[], readonly foreign?: ForeignIds) {
    this.#byId = new Map(all.flatMap((type) => [type.schemaId, ...type.compatibleSchemaIds].map((id) => [id, [type]])));
    this.#byVersion = Map.groupBy(all, ({ version }) => version);
    this.#byName = Map.groupBy(all, ({ name }) => name);
  }

  /** Every type that any of these ids could mean, with all the versions of a name. */
  aliased(ids: readonly string[] | null | undefined): readonly AnyDocument[] {
    return ids ? [...new Set(ids.flatMap((id) => [...this.#called(id), ...this.#byName.get(id) ?? []]))] : this.all;
  }

  /** The types that a read asks for. A missing filter passes all, and an empty one none. It refuses an unclear id. */
  among(ids: readonly string[] | null | undefined): readonly AnyDocument[] {
    if (!ids) return this.all;
    const split = ids.indexOf(OR_ELSE);
    if (split > 0) {
      const [own, name] = [ids.slice(0, split), ids[split + 1] ?? ids[0]];
      const id = own.find((id) => this.#byId.has(id)) ?? own.find((id) => this.#called(id).length === 1);
      return id === undefined ? sole(name, this.#byName.get(name) ?? []) : this.#called(id);
    }
    const found = ids.length === 1
      ? sole(ids[0], this.#called(ids[0]))
      : [...new Set(ids.flatMap((id) => this.#called(id)))];
    if (found.length === 0) { for (const id of ids) this.foreign?.missed(id); }
    return found;
  }

  /** The one type of a record, if that is clear. C# hashes its ids, so the name counts too. */
  of({ schemaId, schemaName }: Pick<RawDocumentHeader, "schemaId" | "schemaName">): AnyDocument | undefined {
    return [this.#called(schemaId), this.#byName.get(schemaName!)].find((types) => types?.length === 1)?.[0];
  }

  /** The types that an id means by the first rule that finds any. The last is its name without `.v<digits>`. */
  #called(id: string): readonly AnyDocument[] {
    const found = this.#byId.get(id) ?? this.#byVersion.get(id) ?? this.#byName.get(id) ??
      this.#byName.get(id.replace(/\.v\d+$/, ""));
    return found ?? [this.foreign?.find(id) ?? []].flat();
  }
}

/** A reader has one codec, and would take one version's records for another's. */
function sole(schemaId: string, types: readonly AnyDocument[]): readonly AnyDocument[] {
  if (types.length < 2) return types;
  const ids = types.map((type) => quoted(type.schemaId)).join(", ");
  throw new Refused(
    `${quoted(schemaId)} has several versions here, so ask for one of ${ids}`,
    unownedSchema({ schemaId }),
  );
}

/** The ids under which a server may know a type. */
export function requestIds({ schemaId, name, compatibleSchemaIds }: AnyDocument): string[] {
  const ids = [...new Set([schemaId, ...compatibleSchemaIds])];
  if (name !== schemaId) return [...ids, OR_ELSE, name];
  return ids.length > 1 ? [...ids, OR_ELSE] : ids;
}

/** Refuses a variant, which CultNet does not carry: a peer would store its resolved value as a record of its own. */
export function refuseVariant(record: Pick<RawRecord, "key"> & { readonly delta?: unknown }): void {
  if (record.delta) throw new Refused(`${quoted(record.key)} is a variant, which is not served`, variantUnsupported());
}

/** The reason that ends a subscription. The refusal of a variant says which subscription that is. */
export function namingSubscription(reason: unknown, subscriptionId: string): unknown {
  const isVariant = reason instanceof Refused && reason.code === "variant_unsupported";
  return isVariant ? new Refused(reason.message, variantUnsupported({ subscriptionId })) : reason;
}

/** A record's wire form. The schema's name goes along when the id does not give it. */
export function toWire(
  { schemaId, name }: AnyDocument,
  record: Omit<RawRecord, "schemaId">,
): RawDocumentRecord {
  refuseVariant(record);
  const { key, storedAt, payload } = record;
  const schemaName = name === schemaId ? undefined : name;
  return { schemaId, schemaName, recordKey: key, storedAt, payloadEncoding: "messagepack", payload };
}

/** A record from its wire form. */
export function fromWire({ recordKey, schemaId, storedAt, payload }: RawDocumentRecord): RawRecord {
  return { key: recordKey, schemaId, storedAt, payload };
}

/** The raw form of a record whose payload came inline. */
export function fromInline(record: TypedDocumentRecord): RawDocumentRecord {
  return { ...record, payloadEncoding: "messagepack", payload: any.encode(record.payload) };
}
