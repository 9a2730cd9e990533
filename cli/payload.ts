/** Payloads as JSON and back, with no schema. */

import { Buffer } from "node:buffer";
import { type AnyValue, isAnyObject } from "../cache/codec/any.ts";
import { CodecError } from "../cache/codec/error.ts";
import { fromJson, type JsonValue, toJson } from "../cache/codec/json_form.ts";
import { any, bytes } from "../cache/codec/leaves.ts";
import { lz4 } from "../cache/codec/lz4.ts";
import { readWhole } from "../cache/codec/reader.ts";

const MAYBE_COMPRESSED = lz4(any);

/** The form that holds any payload's bytes. The JSON form of a value never has this tag. */
export function asBytes(payload: Uint8Array): JsonValue {
  return { $payload: payload.toBase64() };
}

/** Whether some JSON is in that form. */
export function isAsBytes(json: JsonValue): json is { $payload: JsonValue } {
  return isAnyObject(json) && "$payload" in json && Object.keys(json).length === 1;
}

function valueIn(payload: Uint8Array): AnyValue | undefined {
  try {
    return any.decode(payload).value;
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
  }
}

/** The JSON form of a payload's value, or its bytes if it has none. */
export function payloadToJson(payload: Uint8Array): JsonValue {
  const value = valueIn(payload);
  return value === undefined ? asBytes(payload) : toJson(any, value);
}

/** A payload in a listing: as a codec `named` it, or else its value, with its bytes if that would not give them back. */
export function listedPayload(payload: Uint8Array, named?: JsonValue): { value: JsonValue; payload?: string } {
  if (named !== undefined) return { value: named };
  const value = valueIn(payload);
  if (value === undefined) return { value: asBytes(payload) };
  const json = toJson(any, value);
  return isSamePayload(any.encode(value), payload) ? { value: json } : { value: json, payload: payload.toBase64() };
}

/** The payload that either form stands for. */
export function payloadFromJson(json: JsonValue): Uint8Array {
  try {
    return isAsBytes(json) ? fromJson(bytes, json.$payload) : any.encode(fromJson(any, json));
  } catch (error) {
    // The codec would say that it cannot decode "any", which means nothing to someone who wrote JSON.
    throw error instanceof CodecError ? new CodecError("encode", "value", error, error.path) : error;
  }
}

/** Whether two payloads are the same bytes. */
export function isSamePayload(a: Uint8Array, b: Uint8Array): boolean {
  return Buffer.compare(a, b) === 0;
}

/** JSON that gives a payload back byte for byte. Its value would not, if it has a padded integer or bad UTF-8. */
export function exactJson(payload: Uint8Array): JsonValue {
  const json = payloadToJson(payload);
  return isSamePayload(payloadFromJson(json), payload) ? json : asBytes(payload);
}

/** The values of some bytes that hold one or more in a row. Throws a `CodecError` if they hold anything else. */
export function valuesIn(file: Uint8Array): Uint8Array[] {
  return readWhole("the bytes", (reader) => {
    const values: Uint8Array[] = [];
    do {
      const start = reader.offset;
      reader.skip(1);
      values.push(file.subarray(start, reader.offset));
    } while (reader.pos < reader.end);
    return values;
  }, file).value;
}

/** The JSON form of a value, or of the one inside it if it is compressed. It is for showing, not for storing again. */
export function expandedJson(payload: Uint8Array): JsonValue {
  try {
    return toJson(any, MAYBE_COMPRESSED.decode(payload).value);
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
    return payloadToJson(payload);
  }
}
