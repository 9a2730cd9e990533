import { Wakeup } from "../../internal/wait.ts";
import { EMPTY } from "../arena.ts";
import { violation } from "../connection_end.ts";
import { allocateUncleared } from "../stream/framing.ts";
import type { QuicLink } from "./runtime.ts";

const MIN_RING_BYTES = 1024, MAX_WASTE = 8;
/** Past this, a write is not done until the peer has read more. */
const MAX_KEPT_BYTES = 3 * 2 ** 20;

/** An outgoing stream that keeps its bytes until the peer has read them, so that it can go on over another link. */
export class KeptStream {
  readonly #kind: number;
  readonly #changed = new Wakeup();
  readonly #onDone: (() => void)[] = [];
  #link: QuicLink | undefined;
  #isPumping = false;
  #isEnded = false;
  #ring = EMPTY;
  // Offsets in the stream.
  #confirmed = 0;
  #sent = 0;
  #end = 0;

  constructor(kind: number) {
    this.#kind = kind;
  }

  /** How many bytes the peer has read. */
  get confirmed(): number {
    return this.#confirmed;
  }

  get keptBytes(): number {
    return this.#end - this.#confirmed;
  }

  write(bytes: Uint8Array, done?: () => void): void {
    const needed = this.keptBytes + bytes.length;
    if (needed > this.#ring.length) this.#resize(needed);
    put(this.#ring, this.#end, bytes);
    this.#end += bytes.length;
    if (done) this.#onDone.push(done);
    this.#wake();
  }

  end(): void {
    this.#isEnded = true;
    this.#wake();
  }

  /** Takes how many bytes the peer has read, modulo 2^32. A count that a later one has overtaken is passed over. */
  confirm(count: number): void {
    const offset = this.#confirmed + Math.max(count - this.#confirmed | 0, 0);
    if (offset > this.#sent) throw violation("a count of bytes that it cannot have read");
    this.#confirmed = offset;
    this.#changed.notify();
  }

  /** Goes on over `link`, from the first byte that is unconfirmed. */
  moveTo(link: QuicLink | undefined): void {
    this.#link = link;
    this.#isPumping = false;
    if (link) this.#sent = this.#confirmed;
    this.#wake();
  }

  /** Gives back the memory that a burst took. */
  trim(): void {
    const kept = this.keptBytes;
    if (kept === 0) this.#ring = EMPTY;
    else if (Math.max(kept, MIN_RING_BYTES) * MAX_WASTE <= this.#ring.length) this.#resize(kept);
  }

  discard(): void {
    this.moveTo(undefined);
    this.#end = this.#sent = this.#confirmed;
    this.trim();
  }

  #wake(): void {
    this.#changed.notify();
    if (this.#isPumping || !this.#link || this.#end === 0) return;
    this.#isPumping = true;
    // A failure shows as the link's end.
    this.#pump(this.#link).catch(() => {});
  }

  async #pump(link: QuicLink): Promise<void> {
    const writer = await link.openStream();
    await writer.write(Uint8Array.of(this.#kind));
    while (link === this.#link) {
      if (this.#sent < this.#end) {
        const piece = this.#pieceAt(this.#sent);
        this.#sent += piece.length;
        await writer.write(piece);
      } else if (this.#isEnded) return writer.end();
      else if (this.#onDone.length > 0 && this.keptBytes < MAX_KEPT_BYTES) this.#onDone.shift()!();
      else await this.#changed.wait();
    }
  }

  /** The bytes from `offset`, as far as they lie in one piece. */
  #pieceAt(offset: number): Uint8Array {
    const at = offset % this.#ring.length;
    return this.#ring.subarray(at, at + this.#end - offset);
  }

  #resize(needed: number): void {
    const ring = allocateUncleared(Math.max(MIN_RING_BYTES, 2 ** Math.ceil(Math.log2(needed))));
    for (let offset = this.#confirmed, piece; offset < this.#end; offset += piece.length) {
      put(ring, offset, piece = this.#pieceAt(offset));
    }
    this.#ring = ring;
  }
}

function put(ring: Uint8Array, offset: number, bytes: Uint8Array): void {
  const at = offset % ring.length || 0, room = ring.length - at;
  if (bytes.length <= room) return ring.set(bytes, at);
  ring.set(bytes.subarray(0, room), at);
  ring.set(bytes.subarray(room));
}
