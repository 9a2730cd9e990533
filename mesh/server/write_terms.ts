import { CodecError } from "../../cache/codec/error.ts";
import type { Decoder } from "../../cache/codec/mod.ts";
import { decoderOfOutline, outlineOf } from "../../cache/codec/outline.ts";
import type { AnyDocument, RawRecord } from "../../cache/document.ts";
import type { OutlineMessage, WriteTerms } from "../../contracts/messages/documents.ts";
import { invalidField, Refused } from "../../error/refused.ts";
import { quoted } from "../../internal/printable.ts";
import type { PeerSender } from "./peer_sender.ts";

const MAX_OUTLINE_CHARS = 2 ** 21;
const MAX_OUTLINES = 2 ** 16;

/** Judges the terms of a Cultwire client's writes: whether one is too late, or would drop what its build cannot see. */
export class PeerTerms {
  #outlines: { readonly text: string; decoder?: Decoder }[] = [];
  #outlineChars = 0;
  #greeted: { readonly steadyMs: number; readonly wallMs: number } | undefined;

  constructor(readonly sender: PeerSender) {}

  /** Notes that the server's hello is being sent, which is when the link's time starts. */
  startClock(): void {
    this.#greeted ??= { steadyMs: performance.now(), wallMs: Date.now() };
  }

  /** The link's time. The steady clock stops while a machine is suspended, and the other may be set back. */
  get now(): number {
    const greeted = this.#greeted;
    return greeted ? Math.max(performance.now() - greeted.steadyMs, Date.now() - greeted.wallMs) : Infinity;
  }

  /** The refusal of a write that is too late. */
  expired(): Refused {
    const refusal = new Refused("The write came too late, and was not stored", "write_expired");
    return Object.assign(refusal, { details: { now: Math.floor(Math.min(this.now, Number.MAX_SAFE_INTEGER)) } });
  }

  /** Keeps an outline. Number 0 starts afresh. */
  declare({ number, outline }: OutlineMessage): void {
    const chars = (number === 0 ? 0 : this.#outlineChars) + outline.length;
    if (chars > MAX_OUTLINE_CHARS || number >= MAX_OUTLINES) return;
    if (number === 0) this.#outlines = [];
    this.#outlines[number] = { text: outline };
    this.sender.count(chars - this.#outlineChars);
    this.#outlineChars = chars;
  }

  /** The outline that a write names. */
  outline({ outline }: WriteTerms): { readonly text: string; decoder?: Decoder } | undefined {
    if (outline === undefined || this.#outlines[outline]) return this.#outlines[outline!];
    throw invalidField("terms.outline", "The write names an outline that this server does not have");
  }

  /** The check that a write must pass under the store's lock. */
  guard(document: AnyDocument, terms: WriteTerms): (stored: RawRecord | undefined) => void {
    const outline = this.outline(terms);
    const decoder = outline && outline.text !== outlineOf(document.codec)
      ? outline.decoder ??= decoderOfOutline(outline.text)
      : undefined;
    return (stored) => {
      if (this.now > terms.expiresAt) throw this.expired();
      if (!stored || !decoder || readsWhole(decoder, stored.payload)) return;
      const reason = "the stored record carries something that the writer's build does not know, so upgrade that";
      throw new Refused(`Cannot change ${document.name} ${quoted(stored.key)}: ${reason}`, "would_drop_slots");
    };
  }
}

function readsWhole(decoder: Decoder, payload: Uint8Array): boolean {
  try {
    return !decoder.decode(payload).readOnly;
  } catch (error) {
    if (error instanceof CodecError) return false;
    throw error;
  }
}
