/** Prints the codec's speed beside its peers on whichever runtime runs it. Arguments pick workloads by name. */

import { readFileSync } from "node:fs";
import process from "node:process";
import * as msgpackr from "msgpackr";
import { printCompileTime } from "./compile_time.ts";
import { contendersFor, type Library, msgpackrLibrary, officialLibrary } from "./contenders.ts";
import { interleave, median } from "./timing.ts";
import { gameItems, largeDocument, longStrings, mixedRecords, smallMessages } from "./workloads.ts";

/** Prints one table, with our speed as a multiple of the best named peer's and of msgpackr's untyped arrays. */
export function printCodecTable(libraries: Library[], filters: string[]): void {
  const items = gameItems(readFileSync(new URL("../vectors/csharp/game-items.msgpack", import.meta.url)));
  printCompileTime(items);
  const rows: Record<string, Record<string, number>> = {};
  for (const workload of [items, smallMessages(), largeDocument(items), mixedRecords(), longStrings()]) {
    if (filters.length > 0 && !filters.some((filter) => workload.name.includes(filter))) continue;
    const megabytes = workload.payloads.reduce((sum, payload) => sum + payload.length, 0) / 1e6;
    const contenders = contendersFor(workload, libraries);
    for (const direction of ["decode", "encode"] as const) {
      const samples = interleave(contenders.map((contender) => contender[direction]), 11, 60);
      const speeds = samples.map((times) => megabytes / median(times) * 1000);
      rows[`${workload.name}: ${direction}`] = {
        ...Object.fromEntries(contenders.map(({ name }, index) => [name, Math.round(speeds[index])])),
        "× named": Number((speeds[0] / Math.max(...speeds.slice(1, -1))).toFixed(2)),
        "× untyped": Number((speeds[0] / speeds.at(-1)!).toFixed(2)),
      };
    }
  }
  console.log(
    `MB/s on ${navigator.userAgent}, msgpackr's addon ${msgpackr.isNativeAccelerationEnabled ? "on" : "off"}`,
  );
  console.table(rows);
}

if (import.meta.main) {
  printCodecTable([msgpackrLibrary(msgpackr), officialLibrary()], process.argv.slice(2));
}
