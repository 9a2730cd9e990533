/** Checks a request and turns it into steps. Whatever is wrong with it is found here, before anything runs. */

import { checkDecodedSize } from "../../cache/codec/decoded_size.ts";
import { CodecError, formatPath } from "../../cache/codec/error.ts";
import { fromJson, type JsonValue } from "../../cache/codec/json_form.ts";
import { is } from "../../internal/options.ts";
import { quoted } from "../../internal/printable.ts";
import { OperationError } from "../../error/operation.ts";
import { isObject, MAX_DEADLINE_MS, MIN_KEY_CHARS, type Packed } from "./wire.ts";
import type { HandledOperation, ServiceSettings } from "./handlers.ts";

/** One operation of a request. */
export interface Step {
  readonly id: number;
  readonly route: HandledOperation;
  /** Its place in the request, for messages. */
  readonly at: string;
  readonly args: Packed;
  /** The earlier steps that `args` refers to. If there are none, `input` is ready. */
  readonly needs: readonly number[];
  readonly input: unknown;
  readonly key: string | undefined;
  /** Whether an earlier try with its key may have run. */
  readonly isRepeat: boolean;
  readonly ifVersion: string | number | null | undefined;
  /** Milliseconds from the start of the request, or Infinity. */
  readonly deadline: number;
}

const MAX_ARGS_DEPTH = 64;
const MAX_KEY_CHARS = 128;
const DEADLINE = is.whole(0, MAX_DEADLINE_MS);
const REFERENCE = /^[1-9]\d*(\.|$)/;

/** The error for a request that is wrong at this place. */
export function invalid(at: string, problem: string): OperationError {
  return new OperationError("invalid_argument", `${at}: ${problem}`);
}

/** The error for a request that is longer than the service takes. */
export function tooLarge({ maxRequestBytes }: ServiceSettings): OperationError {
  return new OperationError("resource_exhausted", `The request is larger than maxRequestBytes (${maxRequestBytes})`);
}

/** Parses a request's JSON. */
export function parseBody(body: string): JsonValue {
  try {
    return JSON.parse(body);
  } catch {
    throw invalid("body", "expected JSON");
  }
}

function readArgs({ operation }: HandledOperation, at: string, args: Packed): unknown {
  try {
    if (!(args instanceof Uint8Array)) return fromJson(operation.input, args);
    checkDecodedSize(operation.name, args);
    const { value, readOnly } = operation.input.decode(args);
    if (readOnly) throw invalid(`${at}args`, `${readOnly.type} carries more than this build declares`);
    return value;
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
    throw invalid(`${at}args${formatPath(error.path)}`, `expected ${error.expected}, found ${error.found}`);
  }
}

function isReference(json: object): json is { $ref: JsonValue } {
  return "$ref" in json && Object.keys(json).length === 1;
}

/** Bounds the depth of arguments, and passes each reference in them to `onReference`. */
function scan(json: Packed, at: string, onReference?: (target: JsonValue) => void, depth = 1): void {
  if (typeof json !== "object" || json === null || json instanceof Uint8Array) return;
  if (depth > MAX_ARGS_DEPTH) throw invalid(`${at}args`, `nested deeper than ${MAX_ARGS_DEPTH} levels`);
  if (Array.isArray(json)) { for (const item of json) scan(item, at, onReference, depth + 1); }
  else if (onReference && isReference(json)) onReference(json.$ref);
  else for (const name in json) scan(json[name], at, onReference, depth + 1);
}

function checkMembers(json: Record<string, JsonValue>, at: string, known: readonly string[]): void {
  for (const name in json) if (!known.includes(name)) throw invalid(at, `unknown member ${quoted(name)}`);
}

function readDeadline(deadline: unknown, at: string): number {
  if (deadline === undefined) return Infinity;
  if (DEADLINE.accepts(deadline)) return deadline as number;
  throw invalid(`${at}deadline`, `expected whole milliseconds from 0 to ${MAX_DEADLINE_MS}`);
}

function readKey({ operation }: HandledOperation, key: unknown, at: string): string | undefined {
  if (operation.kind !== "command" || !operation.idempotent) return undefined;
  if (typeof key === "string" && key.length >= MIN_KEY_CHARS && key.length <= MAX_KEY_CHARS) return key;
  throw invalid(`${at}key`, `a command needs an idempotency key of ${MIN_KEY_CHARS} to ${MAX_KEY_CHARS} characters`);
}

function readRepeat({ operation }: HandledOperation, repeat: unknown = false, at: string): boolean {
  if (typeof repeat !== "boolean") throw invalid(`${at}repeat`, "expected true or false");
  if (repeat && !operation.idempotent) throw invalid(`${at}repeat`, `${operation.name} keeps no keys`);
  return repeat;
}

function readVersion({ operation }: HandledOperation, version: unknown, at: string): Step["ifVersion"] {
  if (version === undefined) return undefined;
  if (!operation.conditional) throw invalid(`${at}ifVersion`, `${operation.name} is not a conditional command`);
  if (version === null || typeof version === "string" || typeof version === "number") return version;
  throw invalid(`${at}ifVersion`, "expected a string, a number or null");
}

/** Plans one operation. Its arguments can hold references only if `place` says what comes before it. */
export function planStep(
  route: HandledOperation,
  { args = {}, key, repeat, ifVersion, deadline }:
    & { args?: Packed }
    & Partial<Record<"key" | "repeat" | "ifVersion" | "deadline", unknown>>,
  place?: { id: number; at: string; deadline: number; hasResult: (id: number) => boolean },
): Step {
  const at = place?.at ?? "";
  const needs: number[] = [];
  scan(
    args,
    at,
    place && ((target) => {
      const id = typeof target === "string" && REFERENCE.test(target) ? parseInt(target) : NaN;
      if (!(id < place.id && place.hasResult(id))) {
        throw invalid(`${at}args`, "a $ref must start with the id of an earlier query or command");
      }
      if (!needs.includes(id)) needs.push(id);
    }),
  );
  return {
    id: place?.id ?? 1,
    route,
    at,
    args,
    needs,
    input: needs.length > 0 ? undefined : readArgs(route, at, args),
    key: readKey(route, key, at),
    isRepeat: readRepeat(route, repeat, at),
    ifVersion: readVersion(route, ifVersion, at),
    deadline: Math.min(readDeadline(deadline, at), place?.deadline ?? Infinity),
  };
}

/** Plans a batch, in the order of its ids. `outerDeadline` is one that came beside it. */
export function planBatch(settings: ServiceSettings, batch: JsonValue, outerDeadline?: number): Step[] {
  const { routes, maxBatchOperations } = settings;
  if (!isObject(batch)) throw invalid("body", "expected an object");
  checkMembers(batch, "body", ["rayfold", "ops", "meta"]);
  const { ops, meta = {} } = batch;
  if (!Array.isArray(ops) || ops.length === 0) throw invalid("ops", "expected an array that is not empty");
  if (ops.length > maxBatchOperations) {
    throw new OperationError("resource_exhausted", `ops: more than maxBatchOperations (${maxBatchOperations})`);
  }
  if (!isObject(meta)) throw invalid("meta", "expected an object");
  checkMembers(meta, "meta", ["client", "deadline"]);
  const deadline = Math.min(readDeadline(meta.deadline, "meta."), readDeadline(outerDeadline, ""));
  const ids: number[] = [];
  const found = ops.map((op, index) => {
    const at = `ops[${index}]`;
    if (!isObject(op)) throw invalid(at, "expected an object");
    checkMembers(op, at, ["id", "op", "args", "key", "repeat", "ifVersion", "deadline"]);
    const id = op.id as number;
    if (!Number.isSafeInteger(id) || id < 1) throw invalid(`${at}.id`, "expected a whole number above 0");
    if (ids.includes(id)) throw invalid(`${at}.id`, `duplicate id ${id}`);
    if (typeof op.op !== "string") throw invalid(`${at}.op`, "expected a name");
    const route = routes.get(op.op);
    if (!route) throw invalid(`${at}.op`, `unknown operation ${quoted(op.op)}`);
    ids.push(id);
    return { route, op, at: `${at}.` };
  });
  const hasResult = (id: number): boolean => (found[ids.indexOf(id)]?.route.operation.kind ?? "stream") !== "stream";
  return found.map(({ route, op, at }, index) => planStep(route, op, { id: ids[index], at, deadline, hasResult }))
    .sort((a, b) => a.id - b.id);
}

/** The input of a step whose references can now be followed. `results` holds those of the steps that it needs. */
export function resolveInput(step: Step, results: ReadonlyMap<number, JsonValue>, settings: ServiceSettings): unknown {
  // Many references to one large result would otherwise make a small request into a huge input.
  let room = settings.maxRequestBytes;
  function follow(target: string): JsonValue {
    const [id, ...path] = target.split(".");
    let found = results.get(Number(id)) as JsonValue;
    for (const name of path) {
      if (typeof found !== "object" || !found || !Object.prototype.propertyIsEnumerable.call(found, name)) {
        throw invalid(`${step.at}args`, `$ref ${quoted(target)} finds nothing`);
      }
      found = (found as Record<string, JsonValue>)[name];
    }
    if ((room -= JSON.stringify(found).length) < 0) throw tooLarge(settings);
    return found;
  }
  function resolve(json: JsonValue): JsonValue {
    if (typeof json !== "object" || json === null) return json;
    if (Array.isArray(json)) return json.map(resolve);
    if (isReference(json)) return follow(json.$ref as string);
    return Object.fromEntries(Object.entries(json).map(([name, member]) => [name, resolve(member)]));
  }
  return readArgs(step.route, step.at, resolve(step.args as JsonValue));
}
