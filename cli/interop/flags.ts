/** The interop peer's command line, which is upstream's with more of it optional. */

import { readFileSync } from "node:fs";
import { is } from "../../internal/options.ts";
import { quoted } from "../../internal/printable.ts";
import { Failure } from "../failure.ts";
import { parseArguments } from "../options.ts";
import { ID_BASES, type IdBase, type InteropIdentity } from "./documents.ts";
import shippedSchema from "../interop_note.schema.json" with { type: "json" };

/** What `--help` prints. */
export const USAGE = `Usage: cultwire interop MODE --runtime-id ID [flags]

CultNet's standard interop peer. Each mode prints one line of JSON.

serve   Serves a note over TCP and RUDP until SIGTERM or SIGINT
  --tcp-port N            Default 0, any free port
  --rudp-port N           Default --tcp-port
  --bind-host HOST        Default 127.0.0.1. Any other than loopback needs --public
  --public                Lets anyone who can reach the peer read and change its notes
  --advertise-host HOST   The host that it tells others to dial. Default --bind-host
  --discovery-group IP --discovery-port N   Answers probes. Off without them

dial    Runs the flow against a serving peer
  --target-host HOST      Default 127.0.0.1
  --target-port N, or --target-rudp-port N, which wins
  --timeout-ms N          For each step. Default 4000
  --id-base cultlib|cultnet-ts   The ids of its intents. By default the server's catalog decides

probe   Lists the peers of a multicast group
  --discovery-group IP --discovery-port N
  --timeout-ms N          Default 1500

serve and dial also take --runtime-kind, --display-name, --agent-id, and --schema-path FILE,
the note's JSON Schema. Both ends need the same $id in it.`;

const TEXT_FLAGS = [
  "runtime-id",
  "runtime-kind",
  "display-name",
  "agent-id",
  "schema-path",
  "bind-host",
  "advertise-host",
  "target-host",
  "discovery-group",
  "id-base",
] as const;

const NUMBER_RANGES = {
  "tcp-port": [0, 65_535],
  "rudp-port": [0, 65_535],
  "target-port": [1, 65_535],
  "target-rudp-port": [1, 65_535],
  "discovery-port": [1, 65_535],
  "timeout-ms": [1, 2 ** 31 - 1],
};

/** The flags that were given. */
export type Flags =
  & Partial<Record<(typeof TEXT_FLAGS)[number], string> & Record<keyof typeof NUMBER_RANGES, number>>
  & { "id-base"?: IdBase; public?: boolean; help?: boolean };

/** The failure for a command line that cannot be used. */
export function misuse(reason: string): Failure {
  return new Failure("usage", `${reason}; see cultwire interop --help`);
}

/** Takes the command line apart. A mode passes over the others' flags, since harnesses give one list to all. */
export function parseFlags(args: string[]): { modes: string[]; flags: Flags } {
  const valued = [...TEXT_FLAGS, ...Object.keys(NUMBER_RANGES)].map((name) => [name, { type: "string" }]);
  const options = { ...Object.fromEntries(valued), public: { type: "boolean" }, help: { type: "boolean", short: "h" } };
  const parsed = parseArguments("interop", args, options);
  const flags: Record<string, unknown> = parsed.values;
  for (const name of TEXT_FLAGS) {
    if ((flags[name] as string | undefined)?.trim() === "") throw misuse(`--${name} must not be blank`);
  }
  for (const [name, [min, max]] of Object.entries(NUMBER_RANGES)) {
    const text = flags[name] as string | undefined;
    if (text === undefined) continue;
    const { must, accepts } = is.whole(min, max);
    if (!/^\d+$/.test(text) || !accepts(Number(text))) throw misuse(`--${name} must be ${must}, not ${quoted(text)}`);
    flags[name] = Number(text);
  }
  if (!Object.hasOwn(ID_BASES, flags["id-base"] as string ?? "cultlib")) {
    throw misuse(`--id-base must be ${Object.keys(ID_BASES).join(" or ")}`);
  }
  return { modes: parsed.positionals, flags };
}

/** The value of a flag that has no default. */
export function required<Name extends keyof Flags>(flags: Flags, name: Name): NonNullable<Flags[Name]> {
  const value = flags[name];
  if (value === undefined) throw misuse(`--${name} is required`);
  return value!;
}

/** Who the flags say that the peer is. */
export function identityOf(flags: Flags): InteropIdentity {
  const runtimeId = required(flags, "runtime-id");
  const path = flags["schema-path"];
  return {
    runtimeId,
    runtimeKind: flags["runtime-kind"] ?? "cultwire",
    displayName: flags["display-name"] ?? runtimeId,
    agentId: flags["agent-id"] ?? runtimeId,
    schema: path === undefined ? shippedSchema : readSchema(path),
  };
}

function readSchema(path: string): InteropIdentity["schema"] {
  try {
    const schema = JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
    if (typeof schema?.$id !== "string" || !schema.$id.trim()) throw new Error("it has no $id");
    return schema;
  } catch (cause) {
    throw new Failure("usage", `Cannot use the schema file ${quoted(path)}: ${(cause as Error).message}`);
  }
}
