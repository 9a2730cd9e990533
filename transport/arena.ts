/** No bytes. */
export const EMPTY: Uint8Array = new Uint8Array(0);

/** Charged against a byte bound for each stored frame or fragment, so that empty ones fill a queue too. */
export const ENTRY_OVERHEAD_BYTES = 256;

const MIN_SLAB_BYTES = 1024;

/**
 * Hands out views of larger slabs, because a typed array with a buffer of its own costs Deno some twenty times as much.
 * Space is never reused: a slab is collected when its last view is. Slabs start small and double, so a quiet peer is cheap.
 */
export class Arena {
  readonly #slabBytes: number;
  #slab = EMPTY;
  #used = 0;

  /** One surviving view keeps `slabBytes` alive, so the default suits an arena per peer. */
  constructor(slabBytes: number = 8192) {
    this.#slabBytes = slabBytes;
  }

  /** Returns `length` zeroed bytes. */
  allocate(length: number): Uint8Array {
    if (length > this.#slabBytes / 2) return new Uint8Array(length);
    if (this.#used + length > this.#slab.length) {
      this.#slab = new Uint8Array(
        Math.min(Math.max(MIN_SLAB_BYTES, 2 * length, 2 * this.#slab.length), this.#slabBytes),
      );
      this.#used = 0;
    }
    return this.#slab.subarray(this.#used, this.#used += length);
  }

  /** Returns a copy of `bytes`. */
  copy(bytes: Uint8Array): Uint8Array {
    const copy = this.allocate(bytes.length);
    copy.set(bytes);
    return copy;
  }

  /** Lets go of the current slab. */
  release(): void {
    this.#slab = EMPTY;
    this.#used = 0;
  }
}
