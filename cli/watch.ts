import type { JsonValue } from "../cache/codec/json_form.ts";
import type { DocumentRecord } from "../cache/document.ts";
import { quoted } from "../internal/printable.ts";
import type { SubscriptionEvent } from "../mesh/client/subscription.ts";
import type { Run } from "./run.ts";
import { loadCodecs } from "./codecs.ts";
import { namedType } from "./local.ts";
import { wholeNumber } from "./options.ts";
import { listedPayload } from "./payload.ts";
import { dialServer, warnIfUnlisted } from "./remote.ts";

/** One line of output. A snapshot is a line that counts its records, and then a line for each. */
type Line =
  | { kind: "snapshot"; reason: string; count: number }
  | { kind: string; key: string; storedAt?: string; value?: unknown };

/** A payload by its members' names, if the user's codecs read it. */
type Namer = (payload: Uint8Array) => JsonValue | undefined;

function recordLine(kind: string, { key, storedAt, value }: DocumentRecord<Uint8Array>, name: Namer): Line {
  return { kind, key, storedAt, ...listedPayload(value, name(value)) };
}

function* linesOf(event: SubscriptionEvent<Uint8Array>, name: Namer): Generator<Line> {
  if (event.kind !== "snapshot") {
    return yield event.kind === "removed" ? event : recordLine(event.kind, event.record, name);
  }
  yield { kind: "snapshot", reason: event.reason, count: event.records.length };
  for (const record of event.records) yield recordLine("record", record, name);
}

function describe(line: Line): string {
  if ("reason" in line) return `snapshot of ${line.count} (${line.reason})`;
  return `${line.kind} ${quoted(line.key)} ${JSON.stringify(line.value) ?? ""}`.trimEnd();
}

/** `cultwire watch` */
export const run: Run = async ([url, type, ...keys], options, terminal) => {
  let changesLeft = wholeNumber(options, "count") ?? Infinity;
  const codecs = await loadCodecs(options);
  codecs.require({ schemaId: type });
  const name: Namer = (payload) => codecs.named({ schemaId: type }, payload);
  await using client = await dialServer(url, options, { reconnect: {} });
  using events = client.subscribe(namedType(type), { keys: keys.length > 0 ? keys : undefined });
  terminal.catchInterrupt().addEventListener("abort", () => events.close());
  for await (const event of events) {
    await terminal.print(linesOf(event, name).map((line) => options.json ? JSON.stringify(line) : describe(line)));
    if (event.kind !== "snapshot") changesLeft--;
    else if (event.records.length === 0) await warnIfUnlisted(client, type, terminal);
    if (changesLeft === 0 || terminal.isOutputClosed) return;
  }
};
