/** What both bindings carry: a batch of operations one way and frames the other. */

import { type Codec, type Decoder, shapeOf } from "../../cache/codec/create.ts";
import { convertWhole, createJsonCompiler } from "../../cache/codec/json_compile.ts";
import { type JsonValue, toJson } from "../../cache/codec/json_form.ts";
import { type ErrorObject, type OperationError, toErrorObject } from "../../error/operation.ts";
import type { Operation } from "./declaration.ts";

/** An input or a result as it travels: in the JSON form, or as its codec's bytes. */
export type Packed = JsonValue | Uint8Array;

/** Which of those it is. */
export type Form = "json" | "bytes";

/** One operation of a batch. */
export interface WireOperation {
  readonly id: number;
  readonly op: string;
  readonly args?: Packed;
  readonly key?: string;
  readonly ifVersion?: string | number | null;
  readonly deadline?: number;
  /** An earlier try may have run, so the server must not run it unless it knows that none did. */
  readonly repeat?: boolean;
}

/** A request. */
export interface WireBatch {
  readonly ops: readonly WireOperation[];
  readonly meta?: { readonly deadline?: number };
}

/** A query's `data`, a command's `ok`, a stream's `item` or end, or an `error`. One with no `id` fails the batch. */
export interface AnswerFrame {
  readonly id?: number;
  readonly data?: Packed;
  readonly ok?: Packed;
  readonly item?: Packed;
  readonly error?: ErrorObject;
  readonly errors?: ErrorObject[];
  readonly meta?: {
    /** It is the answer that is kept for the command's key. */
    readonly replay?: boolean;
    /** What a command that failed did, where its code would mislead. */
    readonly effect?: "none" | "possible";
  };
  readonly fin?: boolean;
}

/** One try at a request. */
export interface Attempt {
  readonly service: string;
  readonly batch: WireBatch;
  readonly signal: AbortSignal | undefined;
  /** How long to wait for the whole answer, or Infinity. */
  readonly timeoutMs: number;
  /** The declaration of the batch's one operation, if its arguments are bytes. */
  readonly single: Operation | undefined;
  /** Whether to send that operation as upstream does. Unset, the carrier chooses. */
  readonly plain: boolean | undefined;
  readonly targetRuntimeId: string | undefined;
  /** Whether it holds only queries. */
  readonly isRepeatable: boolean;
  /** The carrier keeps this true while a failure would leave it unknown whether a handler ran. */
  mayHaveRun: boolean;
  /** Set by the carrier if the server asks for a pause before the next try. */
  retryAfterMs: number;
}

/** Sends a request and gives the frames of its answer. A failure is anything that `toOperationError` knows. */
export type Carrier = (exchange: Attempt) => AsyncIterable<AnswerFrame> | Promise<AnswerFrame[]>;

/** The longest deadline that a request may carry. */
export const MAX_DEADLINE_MS = 600_000;

/** The shortest idempotency key that is taken to be unique among a viewer's callers. */
export const MIN_KEY_CHARS = 16;

/** The media type of a response that has a frame on each line. */
export const FRAMES_TYPE = "application/rayfold-frames+json";

/** The codes that do not show whether a command had its effect, unless the frame says. */
export const INCONCLUSIVE: readonly string[] = ["unavailable", "deadline_exceeded", "canceled", "internal"];

/** What is added to the message of a failure that may have come after the effect. */
export const OUTCOME_UNKNOWN = "; the command's outcome is unknown";

/** Packs a value. Throws a `CodecError` if it does not fit. */
export function pack(codec: Decoder, value: unknown, form: Form): Packed {
  return form === "json" ? toJson(codec, value) : (codec as Codec<unknown>).encode(value);
}

/** A stored answer may be a newer build's, and a read-only record has a mark in JSON. Bytes have room for neither. */
const lenient = createJsonCompiler("decode", { onUnknown() {} });

/** What was packed, in this form. */
export function repack(codec: Decoder, packed: Packed, form: Form): Packed {
  if (packed instanceof Uint8Array) return form === "bytes" ? packed : toJson(codec, codec.decode(packed).value);
  return form === "json"
    ? packed
    : pack(codec, convertWhole("decode", lenient, shapeOf(codec, "repack"), packed), form);
}

/** The frame that ends an operation with an error, or the whole batch if there is no `id`. */
export function errorFrame(id: number | undefined, error: OperationError | ErrorObject): AnswerFrame {
  return { id, error: toErrorObject(error), fin: true };
}

/** What a frame carries, whichever kind of operation it is from; undefined if that is an error or nothing. */
export function resultOf({ data, ok, item }: AnswerFrame): Packed | undefined {
  return data !== undefined ? data : ok !== undefined ? ok : item;
}

/** Whether parsed JSON is an object. */
export function isObject(json: unknown): json is Record<string, JsonValue> {
  return typeof json === "object" && json !== null && !Array.isArray(json);
}

/** Throws unless parsed JSON could be a frame. Its members are checked as they are read. */
export function checkFrame(json: unknown): AnswerFrame {
  if (isObject(json) && (typeof json.id === "number" || json.error)) return json;
  throw new TypeError("it is not a frame");
}

/** A `Content-Type` without its parameters. */
export function mediaTypeOf(header: string | null): string {
  return header === "application/json" ? header : (header ?? "").split(";")[0].trim().toLowerCase();
}
