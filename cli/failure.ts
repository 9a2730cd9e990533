/** How a command fails: one line, and an exit code that tells scripts what kind of failure it was. */

/** The exit codes. */
export const EXIT = {
  no: 1,
  not_found: 1,
  usage: 2,
  store: 3,
  unreachable: 4,
  refused: 5,
  unconfirmed: 6,
  interrupted: 130,
} as const;

/** An error that nothing here expects, which is `EX_SOFTWARE` in sysexits.h. */
const EXIT_INTERNAL = 70;

/** A failure that a command itself finds. */
export class Failure extends Error {
  constructor(readonly code: keyof typeof EXIT, message: string) {
    super(message);
  }
}

/** The parts of the library's errors that are reported. They are told by name, so that none is loaded for this. */
interface Described extends Error {
  readonly code?: string;
  readonly type?: string;
  readonly data?: unknown;
  readonly response?: { readonly code: string | null; readonly details?: unknown };
}

/** The exit code of each kind of error: by its name and code, or else by its name. */
const EXITS: [RegExp, number][] = [
  [/^(AbortError|OperationError canceled)\b/, EXIT.interrupted],
  [/^(CodecError|NotCapable|OptionError|TransportError (invalid_\w+|unsupported_scheme))\b/, EXIT.usage],
  [/^(UnconfirmedWriteError|CacheError not_durable)\b/, EXIT.unconfirmed],
  [/^CacheError (read_only|would_drop_slots|\w+_conflict)$/, EXIT.refused],
  [/^CacheError /, EXIT.store],
  [/^TransportError (rejected|frame_too_large)$/, EXIT.refused],
  [/^OperationError (unavailable|deadline_exceeded)$/, EXIT.unreachable],
  [/^(TransportError|RequestTimeoutError|CultNetMessageError) /, EXIT.unreachable],
  [/^(CultNetPeerError|OperationError) /, EXIT.refused],
];

function exitCodeOf(error: Described): number {
  if (error instanceof Failure) return EXIT[error.code];
  return EXITS.find(([kind]) => kind.test(`${error.name} ${error.code}`))?.[1] ?? EXIT_INTERNAL;
}

/** An error may repeat a URL that was given in the wrong place, with a password before its host or in its query. */
function withoutSecrets(message: string): string {
  return message.replace(/:\/\/(?:\\.|[^"\\])*@/gs, "://").replace(/(:\/\/[^\s?]*)\?[^\s"]*/g, "$1");
}

/** The library's errors name its options, which have other names here. */
const HINTS = new Map([
  [/\breplace is not set/, "see --replace"],
  [/\bcanWrite\b/, "cultwire serve needs --write"],
  [/\b(connectT|t)imeoutMs\b/, "see --timeout"],
  [/\bconnectionKey\b/, "see --key-file"],
]);

/** Says what went wrong on standard error, and gives the exit code. */
export function reportFailure(terminal: { warn(line: string): void }, thrown: unknown, asJson = false): number {
  const error: Described = thrown instanceof Error ? thrown : new Error(String(thrown));
  const exitCode = exitCodeOf(error);
  if (exitCode === EXIT.interrupted) return exitCode;
  const { name, type, response } = error;
  const message = withoutSecrets(error.message);
  const code = (response ? response.code : error.code) ?? undefined;
  const data = response?.details ?? error.data;
  const toText = (value: unknown): string =>
    JSON.stringify(value, (_, part) => typeof part === "bigint" ? String(part) : part);
  const label = response || name === "OperationError" ? type ?? code : undefined;
  const suffix = label ? ` (${label}${data ? ` ${toText(data)}` : ""})` : "";
  const [, hint] = HINTS.entries().find(([option]) => option.test(message)) ?? [];
  terminal.warn(
    asJson
      ? toText({ error: { code, type, message, data } })
      : `cultwire: ${message}${suffix}${hint ? `; ${hint}` : ""}`,
  );
  return exitCode;
}
