/** From arguments to the work that they ask for, and the help that describes them. */

import { quoted } from "../internal/printable.ts";
import { type Command, COMMANDS } from "./commands.ts";
import { Failure } from "./failure.ts";
import { type OptionName, OPTIONS, type Options, parseArguments } from "./options.ts";
import type { Terminal } from "./terminal.ts";
import { columns } from "./text.ts";

/** Neither manifest is shipped by every install route. A test holds this to theirs. */
const VERSION = "0.2.0";

const OPERANDS = [
  ["STORE", "A .cc file, a SQLite file, or postgres://user@host/database#schema"],
  ["URL", "rudp://host:port, cultnet+tcp://host:port, ws://, wss:// or quic://"],
  ["TYPE", "A schema's name or id"],
  ["JSON", "JSON text, @FILE, or - for standard input"],
];

function optionsOf(command: Command): OptionName[] {
  return [...command.options, "json", "help"];
}

function overview(): string[] {
  return [
    "Usage: cultwire COMMAND [OPERANDS] [--json]",
    "       cultwire COMMAND --help",
    "       cultwire --version",
    "",
    ...columns([
      ...Object.entries(COMMANDS).map(([name, { operands, summary }]) => [`${name} ${operands}`, summary]),
      ["interop serve|dial|probe", "Be CultNet's standard interop peer"],
    ]),
    "",
    ...columns(OPERANDS),
    "",
    "Exit codes: 0 done, 1 different or not found, 2 bad input, 3 store failed, 4 unreachable, 5 refused,",
    "6 write unconfirmed, 130 interrupted",
  ];
}

function helpFor(name: string, command: Command): string[] {
  const options = optionsOf(command).map((name) => {
    const option: { help: string; short?: string; value?: string } = OPTIONS[name];
    return [`${option.short ? `-${option.short}, ` : ""}--${name} ${option.value ?? ""}`, option.help];
  });
  const operands = OPERANDS.filter(([operand]) => command.operands.includes(operand));
  return [
    `Usage: cultwire ${name} ${command.operands}`,
    "",
    command.summary,
    "",
    ...columns([...operands, ...options]),
  ];
}

/** Checks a command line, and gives the work that it asks for. */
export function parseCommandLine(args: readonly string[]): (terminal: Terminal) => Promise<number | void> {
  // Two spellings that people try first: `help COMMAND`, and `--json` ahead of the command.
  if (args.length > 1 && args[0] === "help") return parseCommandLine([args[1], "--help"]);
  if (args.length > 1 && args[0] === "--json") return parseCommandLine([args[1], "--json", ...args.slice(2)]);
  const [name = "--help", ...rest] = args;
  if (["--help", "-h", "help"].includes(name)) return (terminal) => terminal.print(overview());
  if (["--version", "-V"].includes(name)) return (terminal) => terminal.print([VERSION]);
  // It has upstream's flags and output, so it reads its own arguments.
  if (name === "interop") return async () => (await import("./interop/peer.ts")).runInteropPeer(rest);
  if (!Object.hasOwn(COMMANDS, name)) {
    throw new Failure("usage", `There is no command ${quoted(name)}; see cultwire --help`);
  }
  const command = COMMANDS[name];
  const options = Object.fromEntries(optionsOf(command).map((name) => [name, OPTIONS[name]]));
  const { values, positionals } = parseArguments(name, rest, options);
  if (values.help) return (terminal) => terminal.print(helpFor(name, command));
  const operands = command.operands.split(" ");
  const tooFew = positionals.length < operands.filter((operand) => !operand.startsWith("[")).length;
  const tooMany = positionals.length > operands.length && !command.operands.includes("...");
  if (tooFew || tooMany || positionals.includes("")) {
    const fault = tooFew ? "Too few operands" : tooMany ? "Too many operands" : "An operand is empty";
    throw new Failure("usage", `${fault}; usage: cultwire ${name} ${command.operands}`);
  }
  return async (terminal) => (await command.load()).run(positionals, values as Options, terminal);
}
