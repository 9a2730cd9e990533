/** Numbers and tables for people. */

import { printable } from "../internal/printable.ts";

/** A count with its noun, such as `1 record`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** A size, such as `1.5 kB`. */
export function byteSize(bytes: number): string {
  return bytes < 1e3 ? `${bytes} B` : bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** The start of some text, for a line that only hints at it. */
export function shortened(text: string, maxChars = 110): string {
  return text.length > maxChars ? `${text.slice(0, maxChars - 1).toWellFormed()}…` : text;
}

/** One long cell does not widen every row. */
const MAX_COLUMN_CHARS = 72;

/** Indented rows whose cells line up. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells[0]?.map((_, at) => cells.reduce((width, row) => Math.max(width, row[at].length), 0));
  return cells.map((row) =>
    `  ${row.map((cell, at) => cell.padEnd(Math.min(widths[at], MAX_COLUMN_CHARS))).join("  ")}`.trimEnd()
  );
}
