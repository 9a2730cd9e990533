/** The `cultwire` command as a process, on the runtime that runs the tests. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { openCache } from "../../mod.ts";
import { commandWithFlags, projectPath } from "./files.ts";

/** Each test starts several processes, perhaps on a loaded machine. */
export const SLOW = { timeout: 120_000 };

interface Setting {
  input?: string | Uint8Array;
  env?: Record<string, string>;
}

/** The command line, with only the permissions that the manual names. */
export function cliCommand(args: string[], env?: object): [string, string[]] {
  const permissions = ["--allow-read", "--allow-write", "--allow-net", ...env ? ["--allow-env"] : []];
  return commandWithFlags(permissions, projectPath("cli/mod.ts"), ...args);
}

/** Starts it. Disposing kills it. */
export function startCli(args: string[], { input = "", env }: Setting = {}) {
  const child = spawn(...cliCommand(args, env), { env: { ...process.env, ...env } });
  const output = { out: "", err: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => output.out += text);
  child.stderr.setEncoding("utf8").on("data", (text) => output.err += text);
  child.stdin.on("error", () => {}).end(input);
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  return {
    child,
    ended,
    /** Waits until the output matches, and gives the match. */
    async printed(pattern: RegExp) {
      while (!pattern.test(output.out)) {
        await Promise.race([once(child.stdout, "data"), ended.then((end) => assert.match(end.out, pattern, end.err))]);
      }
      return pattern.exec(output.out)!;
    },
    // After `child.kill`, Deno reports the signal in place of the exit code.
    interrupt: () => (process.kill(child.pid!, "SIGINT"), ended),
    [Symbol.asyncDispose]: async () => void (child.kill("SIGKILL"), await ended),
  };
}

/** Runs it to its end. */
export function cli(args: string[], setting?: Setting) {
  return startCli(args, setting).ended;
}

/** The output of a run that must succeed in silence. */
export async function outputOf(args: string[], setting?: Setting) {
  const { code, out, err } = await cli(args, setting);
  assert.deepEqual({ code, err }, { code: 0, err: "" });
  return out;
}

/** The same with `--json`, parsed. */
export async function jsonOf(args: string[], setting?: Setting) {
  return JSON.parse(await outputOf([...args, "--json"], setting));
}

/** Checks that a run fails with this code and one line, and gives the line. */
export async function fails(args: string[], expectedCode: number, pattern: RegExp, setting?: Setting) {
  const { code, out, err } = await cli(args, setting);
  assert.match(err, pattern);
  assert.deepEqual({ code, out, lines: err.trimEnd().split("\n").length }, { code: expectedCode, out: "", lines: 1 });
  return err;
}

/** Runs `cultwire serve`, and waits until it listens. */
export async function startServing(args: string[], setting?: Setting) {
  const serving = startCli(["serve", ...args, "--json"], setting);
  const { urls } = JSON.parse((await serving.printed(/.*\n/))[0]);
  return { ...serving, urls, url: urls[0] as string };
}

/** The stamp of every record that {@linkcode writeStore} writes. */
export const STAMP = "2030-01-31T12:00:00.0000000+00:00";

/** Writes payloads of one type as they are. */
export async function writeStore(path: string, type: string, payloads: Record<string, Uint8Array>, storedAt = STAMP) {
  await using cache = await openCache(path, { documents: [] });
  await cache.replicate(
    Object.entries(payloads).map(([key, payload]) => ({ document: type, key, record: { payload, storedAt } })),
  );
  return path;
}
