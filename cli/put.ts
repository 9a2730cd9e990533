import { fromJson } from "../cache/codec/json_form.ts";
import { decodeRecord, readOnlyError } from "../cache/document.ts";
import { quoted } from "../internal/printable.ts";
import { loadCodecs } from "./codecs.ts";
import { parseTypedJson, parseUntypedJson, readJsonText } from "./json_input.ts";
import { checkOverwrite } from "./overwrite.ts";
import { payloadFromJson } from "./payload.ts";
import { findRecord, openRecords } from "./records.ts";
import type { Run } from "./run.ts";
import { byteSize } from "./text.ts";

/** `cultwire put` */
export const run: Run = async ([target, type, key, json = "-"], options, terminal) => {
  const text = await readJsonText(json);
  const codecs = await loadCodecs(options);
  const value = codecs.path ? parseTypedJson(text) : parseUntypedJson(text);
  const untyped = codecs.path ? undefined : payloadFromJson(value);
  await using records = await openRecords(target, { options, terminal, codecs, adding: type });
  const stored = await findRecord(records, type, key);
  const document = codecs.require(stored ?? { schemaId: type });
  const payload = untyped ?? document!.codec.encode(fromJson(document!.codec, value));
  const refusal = stored && document && readOnlyError(document, decodeRecord(document, stored));
  if (refusal) throw refusal;
  if (stored && untyped && !options.force) checkOverwrite(stored.payload, payload, options.shrink ?? false);
  const { schemaId, storedAt } = await records.put(type, key, { payload, stored, document });
  if (options.json) await terminal.printJson({ kind: stored ? "updated" : "added", key, schemaId, storedAt });
  else await terminal.print([`${stored ? "Updated" : "Added"} ${type} ${quoted(key)} (${byteSize(payload.length)})`]);
};
