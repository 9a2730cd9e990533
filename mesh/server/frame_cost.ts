/** Refuses a frame whose decoded form would take many times its size, before any of it is decoded. */

import { readWhole } from "../../cache/codec/reader.ts";
import { type CultNetMessage, CultNetMessageError, parseCultNetMessage } from "../../contracts/message.ts";
import { messageInvalid } from "../../error/refusals.ts";
import type { Share } from "./turns.ts";

/** No frame up to this size can cost more than the allowance. */
export const SMALL_FRAME_BYTES = 64 * 1024;
const ALLOWANCE_BYTES = 8 * 2 ** 20;
const MAX_GROWTH = 6;
const VALUES_PER_STEP = 2 ** 16;

/** About what a value takes in memory besides its contents. */
const COST = { slot: 8, number: 16, string: 24, array: 32, map: 64, bytes: 112 };

/** Walks over one value. It makes nothing, and leaves what is malformed for the parser to refuse. */
class Walk {
  cost = 0;
  #valuesLeft = 1;

  constructor(readonly bytes: Uint8Array, public at = 0) {}

  /** Walks in steps to the end of the value, or until it has cost more than `limit`. */
  async finish(share: Share, limit = Infinity): Promise<this> {
    while (this.#valuesLeft > 0 && this.at < this.bytes.length && this.cost <= limit) {
      await share.step(() => this.#advance());
    }
    return this;
  }

  #advance(): void {
    for (let count = 0; count < VALUES_PER_STEP && this.#valuesLeft > 0 && this.at < this.bytes.length; count++) {
      const tag = this.bytes[this.at++];
      this.#valuesLeft--;
      this.cost += COST.slot;
      if (tag < 0x80 || tag >= 0xe0) continue;
      if (tag < 0x90) this.#enter(COST.map, 2 * (tag & 15));
      else if (tag < 0xa0) this.#enter(COST.array, tag & 15);
      else if (tag < 0xc0) this.#pass(COST.string, tag & 31);
      else if (tag < 0xc4) continue;
      else if (tag < 0xc7) this.#pass(COST.bytes, this.#length(1 << (tag - 0xc4)));
      else if (tag < 0xca) this.#pass(COST.bytes, this.#length(1 << (tag - 0xc7)) + 1);
      else if (tag < 0xcc) this.#pass(0, 4 << (tag - 0xca));
      else if (tag < 0xd4) this.#pass((tag & 3) === 3 ? COST.number : 0, 1 << (tag & 3));
      else if (tag < 0xd9) this.#pass(COST.bytes, (1 << (tag - 0xd4)) + 1);
      else if (tag < 0xdc) this.#pass(COST.string, this.#length(1 << (tag - 0xd9)));
      else if (tag < 0xde) this.#enter(COST.array, this.#length(2 << (tag - 0xdc)));
      else this.#enter(COST.map, 2 * this.#length(2 << (tag - 0xde)));
    }
  }

  #length(width: number): number {
    let length = 0;
    while (width-- > 0) length = length * 256 + (this.bytes[this.at++] ?? 0);
    return length;
  }

  #enter(cost: number, values: number): void {
    this.cost += cost;
    this.#valuesLeft += values;
  }

  #pass(cost: number, length: number): void {
    this.cost += cost + Math.min(length, this.bytes.length);
    this.at += length;
  }
}

/** Where the value under a key begins, in the small map that begins at `start`. */
async function valueAt(frame: Uint8Array, start: number, key: string, share: Share): Promise<number | undefined> {
  const tag = frame[start];
  const count = tag === 0xde && frame[start + 1] === 0 ? frame[start + 2] : tag >> 4 === 8 ? tag & 15 : 0;
  for (let at = start + (tag === 0xde ? 3 : 1), entry = 0; entry < count; entry++) {
    const { at: end } = await new Walk(frame, at).finish(share);
    if (end - at <= key.length + 5 && textOf(frame.subarray(at, end)) === key) return end;
    ({ at } = await new Walk(frame, end).finish(share));
  }
}

function textOf(value: Uint8Array): string | undefined {
  try {
    return readWhole("key", (reader) => reader.string(), value).value;
  } catch {
    return undefined;
  }
}

/** An inline put as the raw put that it stands for. Its payload is cut out of the frame, and never decoded. */
async function asRawPut(frame: Uint8Array, share: Share): Promise<CultNetMessage | undefined> {
  const document = await valueAt(frame, 0, "document", share);
  const start = document && await valueAt(frame, document, "payload", share);
  if (!start) return undefined;
  const { at: end } = await new Walk(frame, start).finish(share);
  if (end > frame.length || frame.length - (end - start) > SMALL_FRAME_BYTES) return undefined;
  const put = parseCultNetMessage(Uint8Array.from([...frame.subarray(0, start), 0, ...frame.subarray(end)]));
  if (put.schemaVersion !== "cultnet.document_put.v0") return undefined;
  const record = { ...put.document, payloadEncoding: "messagepack", payload: frame.subarray(start, end) } as const;
  return { schemaVersion: "cultnet.document_put_raw.v0", messageId: put.messageId, document: record };
}

/** Reads a frame that is not small. A put's payload, which only a writer gets decoded, may cost `maxPayloadCost`. */
export async function parseLargeFrame(
  frame: Uint8Array,
  maxPayloadCost: number,
  share: Share,
): Promise<CultNetMessage> {
  const tooCostly = (field: string, limit: number): CultNetMessageError => {
    const text = `Cannot read ${field}: its ${frame.length} bytes would take over ${limit} bytes of memory`;
    return new CultNetMessageError(text, messageInvalid({ field }), frame);
  };
  const limit = ALLOWANCE_BYTES + MAX_GROWTH * frame.length;
  const message = (await new Walk(frame).finish(share, limit)).cost <= limit
    ? await share.step(() => parseCultNetMessage(frame))
    : await asRawPut(frame, share);
  if (!message) throw tooCostly("message", limit);
  if (message.schemaVersion !== "cultnet.document_put_raw.v0") return message;
  const payloadLimit = Math.max(limit, maxPayloadCost);
  if ((await new Walk(message.document.payload).finish(share, payloadLimit)).cost <= payloadLimit) return message;
  throw tooCostly("document.payload", payloadLimit);
}
