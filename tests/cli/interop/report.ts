/** Checks, and the tables that show how they went. */

import process from "node:process";
import { printable } from "../../../internal/printable.ts";

/** One cell of a table. One that was skipped has no `ok`. */
export type Outcome = { name: string; ok?: boolean; result: string };

/** The outcomes under each column's heading. */
export type Table = { title: string; columns: Record<string, Outcome[]> };

/** Runs a check and gives what it saw, or why it failed. */
export async function outcomeOf(name: string, run: () => Promise<string | void> | string): Promise<Outcome> {
  try {
    return { name, ok: true, result: await run() ?? "" };
  } catch (error) {
    return { name, ok: false, result: (error as Error).message };
  }
}

function cellOf(outcome: Outcome | undefined) {
  if (outcome?.ok === undefined) return outcome?.result ?? "-";
  return outcome.ok ? `ok  ${outcome.result}` : "FAILED";
}

function printTable({ title, columns }: Table) {
  const names = new Set(Object.values(columns).flat().map(({ name }) => name));
  const rows = [
    [title, ...Object.keys(columns)],
    ...[...names].map((name) => [
      name,
      ...Object.values(columns).map((outcomes) => cellOf(outcomes.find((outcome) => outcome.name === name))),
    ]),
  ];
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  for (const row of rows) console.log(row.map((cell, column) => cell.padEnd(widths[column])).join("   ").trimEnd());
  console.log();
}

/** Prints the tables, each failure and the closing count, and sets the exit code. */
export function report(tables: Table[]) {
  const count = { passed: 0, failed: 0 };
  tables.forEach(printTable);
  for (const [heading, outcomes] of tables.flatMap(({ columns }) => Object.entries(columns))) {
    for (const { name, ok, result } of outcomes) {
      if (ok !== undefined) count[ok ? "passed" : "failed"]++;
      if (ok === false) {
        console.error(`${heading}, ${name}: ${result.trim().split(/\r?\n/).map(printable).join("\n")}\n`);
      }
    }
  }
  console.log(`${count.passed} checks passed, ${count.failed} failed, in ${(performance.now() / 1000).toFixed(1)} s`);
  process.exitCode = count.failed > 0 ? 1 : 0;
}
