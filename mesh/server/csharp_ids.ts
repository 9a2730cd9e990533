import type { Cache } from "../../cache/api.ts";
import { describeAsCSharp } from "../../cache/csharp_schema.ts";
import type { AnyDocument } from "../../cache/document.ts";
import { encodeCultNetMessage, parseInPlace } from "../../contracts/message.ts";
import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import { CacheError } from "../../cache/error.ts";
import { quoted } from "../../internal/printable.ts";
import type { DocumentNames, ForeignIds } from "../wire_documents.ts";

/** Peers choose the ids, so no more than this many are reported. */
const MAX_REPORTED = 64;

/** The id that C# would give a type whose members need no C# name or type of their own. */
function derivedId(document: AnyDocument): string | undefined {
  try {
    return describeAsCSharp(document, document.codec.shape, {}).schemaId;
  } catch {
    return undefined;
  }
}

/** C# asks for a type by a hash of its class alone. This finds the type even where it is declared without `csharp`. */
export class CSharpIds implements ForeignIds {
  readonly #reported = new Set<string>();
  #derived: Map<string | undefined, AnyDocument> | undefined;

  constructor(
    readonly cache: Cache,
    readonly served: readonly AnyDocument[],
    readonly onError: (error: unknown) => void,
  ) {}

  find(id: string): AnyDocument | undefined {
    if (!id.startsWith("sha256:")) return undefined;
    this.#derived ??= new Map(this.served.map((document) => [derivedId(document), document]));
    const found = this.#derived.get(id) ?? this.cache.schemas().find(({ schemaId }) => schemaId === id)?.document;
    return this.served.find((document) => document === found);
  }

  missed(id: string): void {
    const reported = this.#reported;
    if (!id.startsWith("sha256:") || reported.has(id) || reported.size === MAX_REPORTED) return;
    reported.add(id);
    const remedy =
      "if it is one of this server's types, give that the csharp option, or list the id in compatibleSchemaIds";
    this.onError(
      new CacheError("unknown_document", `A peer asked for C#'s schema ${quoted(id)} and got nothing: ${remedy}`),
    );
  }
}

/** The ids by which one peer of another runtime asks for types. Its readers pass over a record that has any other. */
export class AskedIds {
  readonly #byOwnId = new Map<string, { schemaId: string; schemaName: string; schemaVersion: string }>();

  /** Notes a request's filter, if that is one id which the type's records would not show. */
  note(names: DocumentNames, ids: readonly string[] | null | undefined): void {
    const [document] = ids?.length === 1 ? names.among(ids) : [];
    if (!document || ids![0] === document.schemaId || ids![0] === document.name) return;
    this.#byOwnId.set(document.schemaId, {
      schemaId: ids![0],
      schemaName: document.name,
      schemaVersion: document.version,
    });
  }

  /** A frame with its records under those ids. Frames are shared among peers, so this one's are written again. */
  relabel(frame: Uint8Array): Uint8Array {
    if (this.#byOwnId.size === 0) return frame;
    const message = parseInPlace(frame);
    const relabel = (record: RawDocumentRecord): unknown => Object.assign(record, this.#byOwnId.get(record.schemaId));
    if (message.schemaVersion === "cultnet.snapshot_response_raw.v0") message.documents.forEach(relabel);
    else if (message.schemaVersion !== "cultnet.database_change_raw.v0") return frame;
    else if (message.document) relabel(message.document);
    else message.schemaId = this.#byOwnId.get(message.schemaId!)?.schemaId ?? message.schemaId;
    return encodeCultNetMessage(message);
  }
}
