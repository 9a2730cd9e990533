/** Turns what a handler returns or throws into what its caller may see. */

import { CacheError } from "../../cache/error.ts";
import { type Decoder, shapeOf } from "../../cache/codec/create.ts";
import { convertWhole, createJsonCompiler } from "../../cache/codec/json_compile.ts";
import { type JsonValue, toJson } from "../../cache/codec/json_form.ts";
import { quoted } from "../../internal/printable.ts";
import { type ErrorObject, OperationError, toErrorObject } from "../../error/operation.ts";
import type { RunningCall } from "./call.ts";
import { Empty, partialShapes } from "./declaration.ts";
import { shapeFacts } from "./shape_facts.ts";
import { FROM_CALL } from "./outcome.ts";
import { type Form, pack, type Packed, repack } from "./wire.ts";

/** A packed output, with the errors of the partial fields that failed. */
export interface PackedOutput {
  readonly packed: Packed;
  readonly errors?: ErrorObject[];
}

/** All that a caller learns of a fault in the server. */
export const INTERNAL: ErrorObject = { code: "internal", message: "The server failed to handle the call" };

/** Leaves a function in the JSON for each partial field. It gives the field's own JSON, which may hold more. */
const writerFor = createJsonCompiler("encode", {
  wrap: (usual, shape) =>
    !partialShapes.has(shape) ? usual : (value, depth) => {
      if (typeof value !== "function") return usual(value, depth);
      return async () => {
        const field = await value();
        return convertWhole("encode", () => (field) => usual(field, depth), shape, field);
      };
    },
});

/** Fills in the partial fields under `holder[name]`, all at once, and gives their errors in the order of the output. */
async function settle(holder: unknown, name: string, path: string[], call: RunningCall): Promise<ErrorObject[]> {
  const members = holder as Record<string, unknown>;
  const pending = members[name];
  try {
    if (typeof pending === "function") members[name] = await pending();
  } catch (thrown) {
    members[name] = null;
    return [{ ...describe(thrown, call), path: path.join(".") }];
  }
  const json = members[name];
  if (typeof json !== "object" || json === null) return [];
  const inner = Object.entries(json).filter(([, member]) => Object(member) === member);
  return (await Promise.all(inner.map(([name]) => settle(json, name, [...path, name], call)))).flat();
}

/** Packs an output. It is a promise only if its type has partial fields, which are filled in the JSON form. */
export function packOutput(value: unknown, call: RunningCall, form: Form): PackedOutput | Promise<PackedOutput> {
  const { output } = call.operation;
  if (!shapeFacts(call.operation).hasPartial) return { packed: pack(output, output === Empty ? {} : value, form) };
  const root = { json: convertWhole("encode", writerFor, shapeOf(output, "output"), value) as JsonValue };
  return settle(root, "json", [], call).then((errors) => (
    { packed: repack(output, root.json, form), errors: errors.length > 0 ? errors : undefined }
  ));
}

function describeDomain(error: OperationError, throws: Readonly<Record<string, Decoder>>): ErrorObject {
  const { type = "", message, data } = error;
  if (Object.hasOwn(throws, type)) return toErrorObject({ ...error, message, data: toJson(throws[type], data) });
  throw new TypeError(`Cannot send the error ${quoted(type)}: the operation does not declare it`, { cause: error });
}

/** Describes anything that was thrown. What the handler did not mean to send is logged, and leaves as `INTERNAL`. */
export function describe(thrown: unknown, call: RunningCall): ErrorObject {
  if (call.wasCutShortBy(thrown)) return toErrorObject(call.reason!);
  try {
    if (!(thrown instanceof OperationError)) throw thrown;
    if (thrown.code === "domain") return describeDomain(thrown, call.operation.throws);
    if (FROM_CALL in thrown) throw thrown;
    return toErrorObject({ ...thrown, message: thrown.message, type: undefined });
  } catch (fault) {
    call.report(fault);
    return INTERNAL;
  }
}

/** Like `describe`, but a write that the cache refused for the caller's `ifVersion` is a `VersionConflict`. */
export async function describeFailure(thrown: unknown, call: RunningCall): Promise<ErrorObject> {
  const expected = call.step.ifVersion;
  const isConflict = thrown instanceof CacheError && thrown.code === "version_conflict";
  if (!isConflict || expected === undefined || thrown.expected !== call.ifVersion) return describe(thrown, call);
  const { key = "", actual = null } = thrown;
  let current: JsonValue = null;
  try {
    const value = await call.readCurrent?.();
    if (value !== undefined) current = (await packOutput(value, call, "json")).packed as JsonValue;
  } catch (fault) {
    describe(fault, call);
  }
  const message = `${quoted(key)} is not at the version that the caller expects`;
  return { code: "failed_precondition", type: "VersionConflict", message, data: { key, expected, actual, current } };
}
