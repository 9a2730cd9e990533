/** A store's records, through a cache, so that its lock and its rules hold as they do for any other program. */

import { existsSync } from "node:fs";
import { type CatalogEntry, createEntry, describeByName } from "../cache/catalog.ts";
import type { AnyDocument, DocumentType } from "../cache/document.ts";
import { openCache } from "../cache/open.ts";
import { opaqueDocuments, readStore } from "../cache/whole_store.ts";
import { suggestion } from "../internal/options.ts";
import { quoted } from "../internal/printable.ts";
import { misfitIn } from "./catalogued.ts";
import type { Codecs } from "./codecs.ts";
import { Failure } from "./failure.ts";
import type { Access, Found, Records } from "./records.ts";
import { isUrl, storeAt } from "./stores.ts";

/** The keys under which C#, and then TypeScript and Python, keep the one record of a global type. */
const GLOBAL_KEY = /^(global:|__global__$)/;

/** A type of which only the name is known. Its values are the payloads themselves. */
export function namedType(name: string): DocumentType<Uint8Array> {
  return opaqueDocuments([createEntry(describeByName(name))])[0];
}

/** Whether an operand is a document's name or one of its ids. */
export function isCalled({ name, schemaId, compatibleSchemaIds }: AnyDocument, type: string): boolean {
  return [name, schemaId, ...compatibleSchemaIds].includes(type);
}

/** A type of opaque payloads for each schema of a catalog that the user's documents do not read. */
export function otherTypes(catalog: readonly CatalogEntry[], codecs: Codecs): DocumentType<Uint8Array>[] {
  return opaqueDocuments(catalog).filter(({ description }) => !codecs.find(description));
}

/** Opens a store. */
export async function storeRecords(operand: string, { options, terminal, codecs, adding }: Access): Promise<Records> {
  const mayAdd = adding !== undefined && (options.force || codecs.find({ schemaId: adding }) !== undefined);
  const store = await storeAt(operand, mayAdd ? "write" : "read");
  const isNew = !isUrl(operand) && !existsSync(store.name);
  const { catalog } = isNew ? { catalog: [] } : await terminal.during("Reading", readStore(store));
  const documents: AnyDocument[] = [...codecs.documents, ...otherTypes(catalog, codecs)];
  if (mayAdd && !documents.some((each) => isCalled(each, adding))) documents.push(namedType(adding));
  const cache = await terminal.during("Reading", openCache(store, { documents }));
  // A record that the user's document reads may be stored under an id that the document does not list.
  const typesCalled = (type: string): AnyDocument[] =>
    documents.filter((each) =>
      isCalled(each, type) || catalog.some((entry) => entry.schemaId === type && codecs.find(entry) === each)
    );
  const noSuchType = (type: string): string =>
    `The store has no type ${quoted(type)}${suggestion(type, [...new Set(documents.map(({ name }) => name))])}`;
  const read = new Map<Found, { document: AnyDocument; ifVersion: string | null }>();
  const recordsOf = (document: AnyDocument, keys?: string[]): Found[] =>
    cache.rawRecords(document, keys).map((record) => ({ ...record, schemaName: document.name }));

  function onlyType(type: string): AnyDocument {
    const [document, other] = typesCalled(type);
    if (!document) throw new Failure("refused", `${noSuchType(type)}; to start it, pass --codecs or --force`);
    if (!other) return document;
    throw new Failure("usage", `Cannot tell which schema is meant: several are called ${quoted(type)}; give one id`);
  }

  return {
    list(type) {
      const listed = type === undefined ? documents : typesCalled(type);
      if (type !== undefined && listed.length === 0) throw new Failure("not_found", noSuchType(type));
      return listed.map((document) => recordsOf(document));
    },
    find: (type, key) =>
      Promise.resolve(
        typesCalled(type).flatMap((document) =>
          recordsOf(document, [key]).map((record) => {
            read.set(record, { document, ifVersion: cache.version(document, key) });
            return record;
          })
        ),
      ),
    explainAbsence: (type, key) =>
      Promise.resolve(
        typesCalled(type).length > 0 ? `The store has no ${quoted(type)} under ${quoted(key)}` : noSuchType(type),
      ),
    async put(type, key, { payload, stored, document: own }) {
      const { document, ifVersion = null } = stored ? read.get(stored)! : { document: onlyType(type) };
      const global = stored || own || options.force
        ? undefined
        : cache.rawRecords(document).find(({ key }) => GLOBAL_KEY.test(key));
      if (global) {
        throw new Failure(
          "refused",
          `Cannot put: ${quoted(type)} is a global, whose one record is ${quoted(global.key)}`,
        );
      }
      const misfit = own ? undefined : misfitIn(document.description, payload);
      if (misfit) throw new Failure("refused", misfit.replace("decode", "put"));
      terminal.catchInterrupt();
      await cache.putRaw(document, key, payload, { ifVersion });
      return cache.rawRecords(document, [key])[0];
    },
    async delete(stored) {
      const { document, ifVersion } = read.get(stored)!;
      terminal.catchInterrupt();
      await cache.delete(document, stored.key, { ifVersion });
    },
    [Symbol.asyncDispose]: () => cache.close(),
  };
}
