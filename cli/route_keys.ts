/** The commands that make keys and issue route certificates. */

import { writeFileSync } from "node:fs";
import { parse } from "node:path";
import { generateRouteKey, PRIVATE_KEY, type PrivateRouteKey, PUBLIC_KEY } from "../mesh/directory/route_keys.ts";
import { certifyRoute } from "../mesh/directory/route_proofs.ts";
import type { Rule } from "../internal/options.ts";
import { Failure } from "./failure.ts";
import { readText } from "./input.ts";
import { wholeNumber } from "./options.ts";
import type { Run } from "./run.ts";

const DEFAULT_DAYS = 90;
const DAY_MS = 24 * 60 * 60 * 1000;

async function readKey(path: string, { must, accepts }: Rule): Promise<PrivateRouteKey> {
  // The parser's own message would quote the file.
  const key = await Promise.try(JSON.parse, await readText(path)).catch(() => undefined);
  if (accepts(key)) return key;
  throw new Failure("usage", `Cannot use ${path}: it must hold the JSON of ${must}`);
}

/** `cultwire keygen` */
export const keygen: Run = async ([path, keyId = parse(path).name], options, terminal) => {
  if (path === "-") throw new Failure("usage", "Cannot print a private key: name a file for it");
  const key = await generateRouteKey(keyId);
  try {
    writeFileSync(path, `${JSON.stringify(key, null, 2)}\n`, { flag: "wx", mode: 0o600, flush: true });
  } catch (error) {
    const { code, message } = error as { code?: string; message: string };
    throw new Failure("usage", `Cannot write ${path}: ${code === "EEXIST" ? "it exists already" : message}`);
  }
  await terminal.printJson({ keyId, x: key.x, y: key.y }, !options.json);
};

/** `cultwire certify` */
export const certify: Run = async ([rootPath, keyPath, verseId, authorityRuntimeId, endpoint], options, terminal) => {
  const route = await certifyRoute(await readKey(rootPath, PRIVATE_KEY), {
    verseId,
    authorityRuntimeId,
    endpoint,
    providerKey: await readKey(keyPath, PUBLIC_KEY),
    expiresAt: new Date(Date.now() + (wholeNumber(options, "days", 1) ?? DEFAULT_DAYS) * DAY_MS),
    priority: wholeNumber(options, "priority"),
  });
  await terminal.printJson(route, !options.json);
};
