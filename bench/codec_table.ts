/** Prints the codec's speed beside its peers on whichever runtime runs it. Arguments pick workloads by name. */

import { readFileSync } from "node:fs";
import process from "node:process";
import * as msgpackr from "msgpackr";
import { printCompileTime } from "./compile_time.ts";
import { contendersFor, type Library, peers } from "./contenders.ts";
import { interleave, median, ratioText } from "./timing.ts";
import { gameItems, largeDocument, longStrings, mixedRecords, smallMessages } from "./workloads.ts";

/** Prints one table, with our speed as a multiple of the fastest named peer's and of the fastest untyped one's. */
export function printCodecTable(libraries: Library[], filters: string[]): void {
  const items = gameItems(readFileSync(new URL("../vectors/csharp/game-items.msgpack", import.meta.url)));
  printCompileTime(items);
  const rows: Record<string, Record<string, number | string>> = {};
  for (const workload of [items, smallMessages(), mixedRecords(), longStrings(), largeDocument(items)]) {
    if (filters.length > 0 && !filters.some((filter) => workload.name.includes(filter))) continue;
    const megabytes = workload.payloads.reduce((sum, payload) => sum + payload.length, 0) / 1e6;
    const contenders = contendersFor(workload, libraries);
    for (const direction of ["decode", "encode"] as const) {
      const results = interleave(contenders.map((contender) => contender[direction]), megabytes > 10 ? 5 : 15, 30)
        .map((times, index) => ({ ...contenders[index], times, speed: Math.round(megabytes / median(times) * 1000) }));
      const [ours] = results;
      const row: Record<string, number | string> = rows[`${workload.name}: ${direction}`] = { Cultwire: ours.speed };
      for (const job of ["named", "untyped"]) {
        const [best] = results.filter((result) => result.job === job).sort((a, b) => b.speed - a.speed);
        row[job] = `${best.speed} ${best.name}`;
        row[`× ${job}`] = ratioText(best.times, ours.times);
      }
      row["msgpackr records"] = results.find(({ name }) => name === "msgpackr records")!.speed;
    }
  }
  console.log(
    `MB/s on ${navigator.userAgent}, msgpackr's addon ${msgpackr.isNativeAccelerationEnabled ? "on" : "off"}`,
  );
  console.table(rows);
}

if (import.meta.main) printCodecTable(peers(msgpackr), process.argv.slice(2));
