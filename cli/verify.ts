import type { StoreContents } from "../cache/stores/port.ts";
import { CacheError } from "../cache/error.ts";
import { quoted } from "../internal/printable.ts";
import { type Reader, readWhole } from "../cache/codec/reader.ts";
import type { StoredRecord } from "../cache/stored_record.ts";
import { isStamp } from "../cache/stamp.ts";
import type { Run } from "./run.ts";
import { checkCatalogued } from "./catalogued.ts";
import { type Codecs, loadCodecs } from "./codecs.ts";
import { EXIT } from "./failure.ts";
import { loadStore } from "./stores.ts";
import type { Terminal } from "./terminal.ts";
import { counted } from "./text.ts";

/** An error is damage. A warning is something that Cultwire reads and some other runtime may not. */
interface Problem {
  readonly severity: "error" | "warning";
  readonly key?: string;
  readonly schemaId?: string;
  readonly message: string;
}

const skipValue = (reader: Reader): void => reader.skip(1);

/** What is wrong with the chain of bases that a variant rests on. */
function flawInBases(key: string, byKey: ReadonlyMap<string, StoredRecord>): string | undefined {
  const seen = new Set<string>();
  for (let record = byKey.get(key)!; record.delta;) {
    const base = byKey.get(record.delta.baseKey);
    if (!base) return `It is a variant, and the base ${quoted(record.delta.baseKey)} is missing`;
    if (seen.add(record.key).has(base.key)) return "It is a variant, and its bases form a cycle";
    record = base;
  }
}

function findProblems({ records }: StoreContents, codecs: Codecs, terminal: Terminal): Problem[] {
  const problems: Problem[] = [];
  let byKey: Map<string, StoredRecord> | undefined;
  let previousKey: string | undefined;
  for (const { key, schemaId, storedAt, payload, delta, entry } of terminal.track("Checking", records)) {
    const note = (severity: Problem["severity"], message: string) =>
      problems.push({ severity, key, schemaId, message });
    try {
      const codec = codecs.find(entry)?.codec;
      if (codec && !delta && codec.decode(payload).readOnly) {
        note("warning", "It holds more than its codec declares, so it is read-only");
      }
      if (!codec && !delta) {
        readWhole("the payload", skipValue, payload);
        checkCatalogued(entry, payload);
      }
    } catch (error) {
      note("error", (error as Error).message);
    }
    const flaw = delta && flawInBases(key, byKey ??= new Map(records.map((record) => [record.key, record])));
    if (flaw) note("error", flaw);
    if (key === "") note("warning", "The key is empty, so the record cannot be served");
    if (key === previousKey) note("warning", "Another schema has this key too, which newer upstream readers refuse");
    if (!isStamp(storedAt)) note("warning", `storedAt is ${quoted(storedAt)}, which is not an RFC 3339 time`);
    previousKey = key;
  }
  return problems;
}

/** `cultwire verify` */
export const run: Run = async ([store], options, terminal) => {
  const [{ json }, codecs] = [options, await loadCodecs(options)];
  let contents: StoreContents | undefined;
  let problems: Problem[];
  try {
    contents = await loadStore(store, terminal);
    problems = findProblems(contents, codecs, terminal);
  } catch (error) {
    if (!(error instanceof CacheError && error.code === "damaged")) throw error;
    problems = [{ severity: "error", message: error.message }];
  }
  const errors = problems.filter(({ severity }) => severity === "error").length;
  const records = contents?.records.length ?? 0;
  if (json) await terminal.printJson({ ok: errors === 0, format: contents?.format ?? null, records, problems });
  else {
    const counts = [counted(records, "record"), counted(errors, "error"), counted(problems.length - errors, "warning")];
    await terminal.print([
      ...problems.map(({ severity, key, schemaId, message }) =>
        `${severity}: ${key === undefined ? "" : `${schemaId} ${quoted(key)}: `}${message}`
      ),
      ...contents ? [`${errors === 0 ? "OK" : "Damaged"}: ${counts.join(", ")}`] : [],
    ]);
  }
  if (errors > 0) return EXIT.no;
};
