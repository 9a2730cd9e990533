import { operationClient } from "../mesh/operations/client.ts";
import type { Run } from "./run.ts";
import { Failure, reportFailure } from "./failure.ts";
import { parseTypedJson, readJsonText } from "./json_input.ts";
import { dialOptions } from "./link_options.ts";
import { milliseconds } from "./options.ts";

/** `cultwire call` */
export const run: Run = async ([url, service, operation, json = "{}"], options, terminal) => {
  const args = parseTypedJson(await readJsonText(json));
  const isHttp = /^https?:/i.test(url);
  if (isHttp && !URL.canParse(url)) throw new Failure("usage", "Cannot use this URL: it must look like http://host/");
  if (isHttp && options.ca) throw new Failure("usage", "Cannot use --ca with HTTP, which trusts what the runtime does");
  if (isHttp && options["token-file"]) throw new Failure("usage", "Cannot use --token-file with HTTP; give a --header");
  const settings = await dialOptions(options);
  await using mesh = isHttp ? undefined : await (await import("../mesh/dial.ts")).dial(url, settings);
  const outcomes = operationClient(mesh ?? url, isHttp ? { headers: settings.headers } : {}).callByName(
    service,
    operation,
    args,
    {
      key: options["idempotency-key"],
      ifVersion: options["if-version"],
      // A stream may run for ever, and only HTTP has streams.
      timeoutMs: isHttp ? milliseconds(options, "timeout") : settings.timeoutMs,
      signal: terminal.catchInterrupt(),
    },
  );
  for await (const outcome of outcomes) {
    if (outcome.error) throw outcome.error;
    await terminal.printJson(outcome.data, !options.json);
    for (const partial of outcome.errors) reportFailure(terminal, partial, options.json);
    if (terminal.isOutputClosed) return;
  }
};
