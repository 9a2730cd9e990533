/** The headers of stores, and how they correspond. */

import type { DirectoryFormat, StoreContents, StoreFormat } from "./port.ts";

/** The format of a new store. */
export const V1 = "cultcache.store.v1";
/** What a file of v1 is called for as long as it holds a variant. */
export const V2 = "cultcache.store.v2";
/** A later format, which a store keeps if it has it. */
export const V3 = "cultcache.store.v3";

/** The manifest lists no records, and the folder is the index. */
export const DIRECTORY_V1 = "cultcache.store.v1.directory";
/** A page is named after its key. */
export const DIRECTORY_V2 = "cultcache.store.v2.directory-indexed";
/** A page is named after its key, schema id and stamp. */
export const DIRECTORY_V3 = "cultcache.store.v3.directory-immutable-pages";
/** A page is named after its bytes. It is the format of a new directory store. */
export const DIRECTORY_V4 = "cultcache.store.v4.directory-content-addressed-pages";
/** It is to v4 what a file's v3 is to v1. */
export const DIRECTORY_V5 = "cultcache.store.v5.directory-content-addressed-pages";

/** A store with nothing in it. */
export const EMPTY_STORE: StoreContents = { format: V1, catalog: [], records: [] };

/** Whether a header is that of a directory store's manifest. */
export function isDirectoryFormat(format: string): format is DirectoryFormat {
  return [DIRECTORY_V1, DIRECTORY_V2, DIRECTORY_V3, DIRECTORY_V4, DIRECTORY_V5].includes(format);
}

/** The format that a store of this one passes on, to its next commit or to a copy. */
export function writtenFormat(format: StoreContents["format"]): StoreFormat {
  return format === V3 || format === DIRECTORY_V5 ? V3 : V1;
}
