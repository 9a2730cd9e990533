/** The commands. Each one's code is loaded only when it is run. */

import type { OptionName } from "./options.ts";
import type { Run } from "./run.ts";

/** One command. */
export interface Command {
  /** Its operands as the help shows them. Brackets mark those that may be left out, and dots one that may repeat. */
  readonly operands: string;
  readonly summary: string;
  readonly options: readonly OptionName[];
  readonly load: () => Promise<{ run: Run }>;
}

const DIALLING = ["key-file", "token-file", "connection-id", "header", "ca", "timeout"] as const;

/** The commands by name. */
export const COMMANDS: Readonly<Record<string, Command>> = {
  inspect: {
    operands: "STORE [TYPE] [KEY]",
    summary: "Show a store's catalog and records, or a MessagePack file",
    options: ["limit", "all", "codecs"],
    load: () => import("./inspect.ts"),
  },
  verify: {
    operands: "STORE",
    summary: "Check a store and every payload in it",
    options: ["codecs"],
    load: () => import("./verify.ts"),
  },
  diff: {
    operands: "STORE OTHER",
    summary: "List what differs between two stores",
    options: ["stamps", "codecs"],
    load: () => import("./diff.ts"),
  },
  copy: {
    operands: "STORE TARGET",
    summary: "Copy every record, byte for byte, into another store",
    options: ["replace"],
    load: () => import("./copy.ts"),
  },
  export: {
    operands: "STORE",
    summary: "Print a store as JSON that import turns into the same bytes",
    options: ["codecs"],
    load: () => import("./export.ts"),
  },
  import: {
    operands: "FILE STORE",
    summary: "Fill a store from what export printed",
    options: ["replace", "codecs"],
    load: () => import("./import.ts"),
  },
  serve: {
    operands: "STORE",
    summary: "Serve a store's records as they are, until Ctrl-C",
    options: [
      "listen",
      "write",
      "type",
      "codecs",
      "public",
      "key-file",
      "connection-id",
      "origin",
      "tls-cert",
      "tls-key",
    ],
    load: () => import("./serve.ts"),
  },
  get: {
    operands: "URL|STORE [TYPE] [KEY]",
    summary: "Print one value, or list records",
    options: ["codecs", ...DIALLING],
    load: () => import("./get.ts"),
  },
  put: {
    operands: "URL|STORE TYPE KEY [JSON]",
    summary: "Store a value, keeping the stored record's slots and number types",
    options: ["codecs", "shrink", "force", ...DIALLING],
    load: () => import("./put.ts"),
  },
  delete: {
    operands: "URL|STORE TYPE KEY",
    summary: "Remove a record",
    options: DIALLING,
    load: () => import("./delete.ts"),
  },
  watch: {
    operands: "URL TYPE [KEY...]",
    summary: "Print the records, and then each change",
    options: ["count", "codecs", ...DIALLING],
    load: () => import("./watch.ts"),
  },
  call: {
    operands: "URL SERVICE OPERATION [JSON]",
    summary: "Call an operation over CultNet or HTTP",
    options: ["idempotency-key", "if-version", ...DIALLING],
    load: () => import("./call.ts"),
  },
  ping: {
    operands: "URL",
    summary: "Measure the round trip and loss, and show the negotiated mode",
    options: ["count", "interval", ...DIALLING],
    load: () => import("./ping.ts"),
  },
  generate: {
    operands: "PATH...",
    summary: "Write TypeScript codecs for the serialised types in C# files and folders",
    options: ["out", "config", "check", "partial"],
    load: () => import("./generate/command.ts"),
  },
  keygen: {
    operands: "FILE [ID]",
    summary: "Write a new private key for a Verse's routes, and print its public part",
    options: [],
    load: async () => ({ run: (await import("./route_keys.ts")).keygen }),
  },
  certify: {
    operands: "ROOT KEY VERSE RUNTIME URL",
    summary: "Sign the route to a Verse's authority with a root key",
    options: ["days", "priority"],
    load: async () => ({ run: (await import("./route_keys.ts")).certify }),
  },
  decode: {
    operands: "[HEX...]",
    summary: "Explain a RUDP packet, a message or a payload",
    options: [],
    load: () => import("./decode.ts"),
  },
};
