/** `deno task bench:jsr [--only NAME]...`: the codec table with `@std/msgpack` in it. */

import { parseArgs } from "@std/cli/parse-args";
import { decode, encode, type ValueType } from "@std/msgpack";
import * as msgpackr from "msgpackr";
import { printCodecTable } from "./codec_table.ts";
import { peers } from "./contenders.ts";

// It has no extensions, so it cannot read the workload with dates.
const WORKLOADS = ["game items", "30-byte", "10 MB", "long strings"];

const { only } = parseArgs(Deno.args, { string: ["only"], collect: ["only"] });
const std = { name: "@std/msgpack", decode, encode: (value: unknown): Uint8Array => encode(value as ValueType) };
printCodecTable([...peers(msgpackr), std], only.length > 0 ? only : WORKLOADS);
