import { Boxed, isAnyObject } from "../cache/codec/any.ts";
import { any } from "../cache/codec/leaves.ts";
import { messageSchemas } from "./json_schema.ts";

type Check = (json: unknown) => string[];

let checks: Promise<Map<unknown, Check>> | undefined;

async function compileChecks(): Promise<Map<unknown, Check>> {
  const { Ajv2020 } = await import("ajv/dist/2020.js");
  const ajv = new Ajv2020({ allErrors: true, strict: true });
  return new Map(
    messageSchemas().map(({ schemaVersion, schema }) => {
      const validate = ajv.compile(schema);
      return [
        schemaVersion,
        (json) =>
          validate(json) ? [] : validate.errors!.map((error) => `${error.instancePath || "/"} ${error.message}`),
      ];
    }),
  );
}

function toJson(value: unknown): unknown {
  if (typeof value === "bigint" || value instanceof Boxed) return Number(value.valueOf());
  if (value instanceof Uint8Array) return value.toBase64();
  if (Array.isArray(value)) return value.map(toJson);
  if (isAnyObject(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, toJson(item)]));
  return value;
}

/**
 * Checks a frame against its message's JSON Schema, and lists what is wrong; a valid one gives an empty list. This is
 * stricter than parsing, and is meant for tests and tools. Ajv is loaded by the first call.
 *
 * @example
 * ```ts
 * import { encodeCultNetMessage, validateCultNetMessage } from "@cultwire/core/contracts";
 *
 * const frame = encodeCultNetMessage({ schemaVersion: "cultnet.snapshot_request.v0", messageId: "1" });
 * console.log((await validateCultNetMessage(frame)).length); // 0
 * ```
 */
export async function validateCultNetMessage(frame: Uint8Array): Promise<string[]> {
  const json = toJson(any.decode(frame).value);
  const check = (await (checks ??= compileChecks())).get(isAnyObject(json) ? json.schemaVersion : undefined);
  return check ? check(json) : ["/schemaVersion must name a message that has a schema"];
}
