/** The user's own module of codecs, through which values are shown and taken by name. */

import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { Codec } from "../cache/codec/create.ts";
import { CodecError } from "../cache/codec/error.ts";
import { fromJson, type JsonValue, toJson } from "../cache/codec/json_form.ts";
import type { DocumentType } from "../cache/document.ts";
import { suggestion } from "../internal/options.ts";
import { quoted } from "../internal/printable.ts";
import { Failure } from "./failure.ts";
import type { Options } from "./options.ts";
import { isSamePayload } from "./payload.ts";

/** What a record or an operand says about its type. */
export interface TypeHint {
  readonly schemaId: string;
  readonly schemaName?: string | undefined;
}

/** The documents and the codecs that a module exports. Without `--codecs` there are none. */
export class Codecs {
  readonly documents: readonly DocumentType<unknown>[];

  constructor(readonly path = "", readonly exports: Readonly<Record<string, unknown>> = {}) {
    const exported = Object.values(exports) as (Partial<DocumentType<unknown>> | null)[];
    this.documents = [...new Set(exported)].filter((each): each is DocumentType<unknown> =>
      Boolean(each?.description && each.codec)
    );
  }

  /** The document that reads a type: the one that has its id, or else the only one that has its name. */
  find({ schemaId, schemaName = schemaId }: TypeHint): DocumentType<unknown> | undefined {
    const named = this.documents.filter(({ name }) => name === schemaName);
    return this.documents.find((each) => each.schemaId === schemaId) ??
      this.documents.find((each) => each.compatibleSchemaIds.includes(schemaId)) ??
      (named.length === 1 ? named[0] : undefined);
  }

  /** The same, where `--codecs` was given for this one type, so that it must have it. */
  require(type: TypeHint): DocumentType<unknown> | undefined {
    const [document, name] = [this.find(type), type.schemaName ?? type.schemaId];
    if (document || !this.path) return document;
    const hint = suggestion(name, this.documents.map(({ name }) => name));
    throw new Failure("usage", `${this.path} exports no single document for ${quoted(name)}${hint}`);
  }

  /** The codec that is exported under a name. */
  codec(name: string): Codec<unknown> {
    const names = Object.keys(this.exports).filter((each) => (this.exports[each] as Partial<Codec<unknown>>)?.shape);
    if (names.includes(name)) return this.exports[name] as Codec<unknown>;
    throw new Failure("usage", `${this.path} exports no codec ${quoted(name)}${suggestion(name, names)}`);
  }

  /** A payload by its members' names, if a document reads it. With `exactly`, that JSON must give its bytes back. */
  named(type: TypeHint, payload: Uint8Array, exactly = false): JsonValue | undefined {
    const codec = this.find(type)?.codec;
    try {
      const json = codec && toJson(codec, codec.decode(payload).value);
      return json === undefined || !exactly || isSamePayload(codec!.encode(fromJson(codec!, json)), payload)
        ? json
        : undefined;
    } catch (error) {
      if (!(error instanceof CodecError)) throw error;
    }
  }
}

/** Runs the module that `--codecs` names. */
export async function loadCodecs({ codecs: path }: Options): Promise<Codecs> {
  if (path === undefined) return new Codecs();
  if (!existsSync(path)) throw new Failure("usage", `Cannot read ${path}: there is no such file`);
  try {
    return new Codecs(path, await import(pathToFileURL(path).href));
  } catch (error) {
    throw new Failure("usage", `Cannot load ${path}: ${String((error as Error)?.message ?? error).split("\n")[0]}`);
  }
}
