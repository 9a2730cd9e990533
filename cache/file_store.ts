import { Buffer } from "node:buffer";
import { resolve } from "node:path";
import { CacheError } from "./cache_error.ts";
import { prepareTarget, readIfPresent, replaceFile, syncFolderOf } from "./durable_file.ts";
import { lockStore } from "./file_lock.ts";
import { decodeStore, emptyImage, encodeStore, type StoreImage } from "./store_format.ts";

/** One store file, which other processes may be writing too. Calls must not overlap. */
export class FileStore {
  readonly #path: string;
  readonly #lockTimeoutMs: number;
  /** The file that `image` came from or became. */
  #bytes: Uint8Array | undefined;
  /** What the file held when it was last read or written. */
  image: StoreImage = emptyImage();

  constructor(path: string, lockTimeoutMs: number) {
    this.#path = resolve(path);
    this.#lockTimeoutMs = lockTimeoutMs;
  }

  /** Reads the file. It takes no lock, since writers replace the file whole. */
  async load(): Promise<void> {
    const bytes = await this.#io("read", () => readIfPresent(this.#path));
    if (!bytes && this.#bytes) {
      // Starting again from nothing would drop every record, from memory too, and report success.
      const message = `Cannot write ${this.#path}: it has been removed since it was read; open it again to start anew`;
      throw new CacheError("io", message, { path: this.#path });
    }
    if (bytes && this.#bytes && Buffer.compare(bytes, this.#bytes) === 0) return;
    this.image = bytes ? decodeStore(bytes, this.#path) : emptyImage();
    this.#bytes = bytes;
  }

  /** Under the lock, lets `edit` change a copy of the file's latest content, and stores that if it returns true. */
  async update(edit: (draft: StoreImage) => boolean): Promise<void> {
    const target = await this.#io("write", () => prepareTarget(this.#path));
    using _lock = await this.#io("lock", () => lockStore(target, this.#lockTimeoutMs));
    await this.load();
    const draft = { ...this.image, catalog: new Map(this.image.catalog), records: new Map(this.image.records) };
    if (!edit(draft)) return;
    const bytes = encodeStore(draft);
    await this.#io("write", () => replaceFile(target, bytes));
    this.image = draft;
    this.#bytes = bytes;
    await this.#io("sync the folder of", () => syncFolderOf(target), "not_durable");
  }

  async #io<T>(action: string, work: () => Promise<T>, code: "io" | "not_durable" = "io"): Promise<T> {
    try {
      return await work();
    } catch (cause) {
      if (cause instanceof CacheError) throw cause;
      const path = this.#path;
      throw new CacheError(code, `Cannot ${action} ${path}: ${(cause as Error).message}`, { path, cause });
    }
  }
}
