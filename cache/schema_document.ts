/** Documents that a JSON Schema describes. Their payloads are the maps that upstream's TypeScript writes. */

import type { ErrorObject, ValidateFunction } from "ajv";
import { type AnyObject, Boxed, isAnyObject, readAny, writeAny } from "./codec/any.ts";
import type { Codec } from "./codec/create.ts";
import { badDeclaration, checkDepth, Fault, prependPath } from "./codec/error.ts";
import { createDocument, DOCUMENT_RULES, type DocumentOptions, type DocumentType, type Unlisted } from "./document.ts";
import { any, bytes, float64 } from "./codec/leaves.ts";
import { printable } from "../internal/printable.ts";
import { type Read, readWhole } from "./codec/reader.ts";
import type { Shape } from "./codec/shape.ts";
import { type Write, writeWhole } from "./codec/writer.ts";
import { checkOptions } from "../internal/options.ts";

interface JsonSchema {
  readonly $schema?: string;
  readonly $async?: boolean;
  readonly type?: string | readonly string[];
  readonly properties?: Readonly<Record<string, JsonSchema>>;
}

async function compile(name: string, schema: JsonSchema): Promise<ValidateFunction> {
  if (!isAnyObject(schema) || schema.$async) {
    throw badDeclaration(name, "a JSON Schema without $async", "something else");
  }
  const dialect = String(schema.$schema);
  const Ajv = dialect.includes("draft-07")
    ? (await import("ajv")).Ajv
    : dialect.includes("2019-09")
    ? (await import("ajv/dist/2019.js")).Ajv2019
    : (await import("ajv/dist/2020.js")).Ajv2020;
  try {
    // As the standard has it, unknown keywords and formats are only annotations.
    const lenient = { strict: false, validateFormats: false };
    return new Ajv({ ...lenient, strictNumbers: true, ownProperties: true, allErrors: true }).compile(schema);
  } catch (error) {
    throw badDeclaration(name, "a valid JSON Schema", `a fault: ${(error as Error).message}`);
  }
}

/** JSON has one kind of number, and no undefined property. */
function toPlain(value: unknown, depth: number): unknown {
  if (value instanceof Boxed) return value.value;
  if (!Array.isArray(value) && !isAnyObject(value)) return value;
  checkDepth(depth);
  if (Array.isArray(value)) return value.map((item) => toPlain(item, depth + 1));
  const defined = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(defined.map(([key, item]) => [key, toPlain(item, depth + 1)]));
}

function stepsTo({ instancePath }: ErrorObject): string[] {
  return instancePath.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
}

function check(validate: ValidateFunction, value: unknown): unknown {
  if (validate(value)) return value;
  const [error] = validate.errors!;
  const found = `a value that ${printable(error.message!)}`;
  const steps = stepsTo(error).map((step) => /^\d+$/.test(step) ? Number(step) : printable(step));
  throw prependPath(new Fault({ code: "invalid_value", expected: "what its schema allows", found }), ...steps);
}

/** Upstream writes an undefined property as nil. Where the schema allows no null, that is read as no property. */
function checkStored(validate: ValidateFunction, value: unknown): unknown {
  if (validate(value)) return value;
  for (const steps of validate.errors!.map(stepsTo)) {
    const property = steps.pop()!;
    const owner = steps.reduce<unknown>((outer, step) => (outer as AnyObject | undefined)?.[step], value);
    if (isAnyObject(owner) && owner[property] === null) delete owner[property];
  }
  return check(validate, value);
}

/** With any of these, a schema may describe properties that `properties` does not list. */
const OPEN_ENDED =
  /^((additional|pattern|unevaluated)Properties|propertyNames|\$(dynamic|recursive)?[rR]ef|(all|any|one)Of|if|dependen.*)$/;

/**
 * Each object in a value that the schema describes in full, by its path, with the names in it that the schema does not
 * list. An undefined property counts, so that a write can remove one on purpose.
 */
function unlistedIn(schema: JsonSchema, value: unknown, path = "", found: Unlisted = new Map()): Unlisted {
  const { properties } = schema;
  if (!properties || !isAnyObject(value)) return found;
  const { listed = [], unlisted = [] } = Object.groupBy(
    Object.keys(value),
    (name) => Object.hasOwn(properties, name) ? "listed" : "unlisted",
  );
  if (!Object.keys(schema).some((keyword) => OPEN_ENDED.test(keyword))) found.set(path, unlisted);
  for (const name of listed) unlistedIn(properties[name], value[name], `${path}${name}.`, found);
  return found;
}

/** A shape that is looked up as this property is. A schema that lists no properties may have any. */
function shapeOfProperty({ properties }: JsonSchema, member: string): Shape | undefined {
  if (properties && !Object.hasOwn(properties, member)) return undefined;
  const types = [properties?.[member].type ?? "any"].flat().filter((type) => type !== "null");
  if (types.every((type) => type === "number" || type === "integer")) return float64.shape;
  return types.includes("object") || types.includes("array") ? { ...bytes.shape, name: types.join(" or ") } : any.shape;
}

/**
 * Names a JSON Schema as a kind of document. Values are checked on the way in and on the way out, by Ajv, which the
 * first call loads. The schema is of draft 2020-12 unless its `$schema` says 2019-09 or draft-07.
 *
 * @example
 * ```ts
 * import { defineSchemaDocument } from "@cultwire/core";
 *
 * const Profile = await defineSchemaDocument("demo.profile", { type: "object", required: ["name"] });
 * console.log(Profile.codec.decode(Profile.codec.encode({ name: "Ada" })).value.name); // Ada
 * ```
 */
export async function defineSchemaDocument<T = AnyObject>(
  name: string,
  schema: object,
  options: Omit<DocumentOptions<NoInfer<keyof T & string>>, "csharp"> = {},
): Promise<DocumentType<T>> {
  checkOptions(options, "define a document", DOCUMENT_RULES);
  const validate = await compile(name, schema);
  const read: Read<T> = (reader, depth) => checkStored(validate, toPlain(readAny(reader, depth), depth)) as T;
  const write: Write<T> = (writer, value, depth) => writeAny(writer, check(validate, toPlain(value, depth)), depth);
  const codec: Codec<T> = {
    shape: any.shape,
    decode: (payload) => readWhole(name, read, payload),
    encode: (value) => writeWhole(name, write, value),
  };
  const document = createDocument(name, codec, options, (member) => shapeOfProperty(schema, member));
  const description = { ...document.description, canonicalSchemaJson: JSON.stringify(schema) };
  return { ...document, description, unlistedIn: (value) => unlistedIn(schema, value) };
}
