/** Rewrites `contracts/*.schema.json` from the codecs. `deno task schemas` runs it. */

import { writeFileSync } from "node:fs";
import { messageSchemas, sharedSchemas } from "./json_schema.ts";

for (const { fileName, schema } of [...messageSchemas(), ...sharedSchemas()]) {
  writeFileSync(new URL(fileName, import.meta.url), `${JSON.stringify(schema, null, 2)}\n`);
}
