import { once } from "node:events";
import { existsSync } from "node:fs";
import type { AnyDocument } from "../cache/document.ts";
import { openCache } from "../cache/open.ts";
import { readStore } from "../cache/whole_store.ts";
import { serve } from "../mesh/server/serve.ts";
import { OptionError } from "../internal/options.ts";
import type { TlsIdentity } from "../transport/options.ts";
import type { Run } from "./run.ts";
import { withCataloguedTypes } from "./catalogued.ts";
import { loadCodecs } from "./codecs.ts";
import { Failure, reportFailure } from "./failure.ts";
import { readText } from "./input.ts";
import { rudpOptions } from "./link_options.ts";
import { isCalled, namedType, otherTypes } from "./local.ts";
import type { Options } from "./options.ts";
import { isUrl, storeAt } from "./stores.ts";
import { counted } from "./text.ts";

/** How soon another process's commit to the file reaches subscribers. A database tells of its own. */
const REFRESH_EVERY_MS = 250;

async function tlsOf({ "tls-cert": cert, "tls-key": key, listen }: Options): Promise<TlsIdentity | undefined> {
  if (cert && key) return { cert: await readText(cert), key: await readText(key) };
  if (cert || key || listen?.some((url) => /^(wss|quic):/i.test(url))) {
    throw new Failure("usage", "Cannot serve: --tls-cert and --tls-key go together, with wss:// or quic://");
  }
}

/** `cultwire serve` */
export const run: Run = async ([operand], options, terminal) => {
  const { json, listen, write: canWrite = false, type: types = [] } = options;
  const link = { ...await rudpOptions(options), tls: await tlsOf(options), allowedOrigins: options.origin };
  const hasKey = link.connectionKey !== undefined;
  if (hasKey && !options.public && listen?.some((url) => !/^rudp:/i.test(url))) {
    throw new Failure("usage", "Cannot serve: a connection key guards rudp:// alone; --public leaves the rest open");
  }
  const store = await storeAt(operand, canWrite || !isUrl(operand) ? "write" : "read");
  if (types.length === 0 && !options.codecs && !isUrl(operand) && !existsSync(store.name)) {
    throw new Failure("store", `Cannot serve ${operand}: there is no such file; to start one, pass --write and --type`);
  }
  const codecs = await loadCodecs(options);
  const { catalog } = await terminal.during("Reading", readStore(store));
  const documents: AnyDocument[] = [...codecs.documents, ...otherTypes(catalog, codecs).map(withCataloguedTypes)];
  for (const type of types) if (!documents.some((known) => isCalled(known, type))) documents.push(namedType(type));

  let lastFault: string | undefined;
  function onError(error: unknown): void {
    // A file that stays unreadable fails every refresh in the same way.
    if (lastFault !== (lastFault = String(error))) reportFailure(terminal, error, json);
  }
  const refreshEveryMs = isUrl(operand) ? undefined : REFRESH_EVERY_MS;
  await using cache = await terminal.during("Reading", openCache(store, { documents, refreshEveryMs, onError }));
  await using server = await serve(cache, { ...link, listen, canWrite, public: options.public, onError }).catch(
    (error) => {
      if (!(error instanceof OptionError && error.option === "listen")) throw error;
      const remedy = "give a connection key (for rudp://) or pass --public";
      throw new Failure("usage", error.message.replace(/, so set .*/, `, so ${remedy}`));
    },
  );
  const interrupted = once(terminal.catchInterrupt(), "abort");
  const { urls } = server;
  const records = cache.schemas().reduce((sum, { recordCount }) => sum + recordCount, 0);
  if (json) await terminal.printJson({ urls, records, types: documents.map(({ name }) => name), canWrite, hasKey });
  else {
    await terminal.print(urls);
    const terms = `${canWrite ? "writable" : "read-only"}, ${hasKey ? "with a" : "with no"} connection key`;
    terminal.warn(`Serving ${counted(records, "record")} of ${counted(documents.length, "type")}, ${terms}`);
  }
  await interrupted;
};
