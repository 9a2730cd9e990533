/** Any runtime's standard interop peer, as a child process. */

import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Line } from "./flow.ts";

const TIMEOUT_MS = 20_000;
const GRACE_MS = 3000;
const MAX_LOG_CHARS = 1000;

/**
 * Starts a mode. `line` is the first JSON object that it prints, and rejects with its logs if it ends without one.
 * Disposing of it sends SIGTERM.
 */
export function startMode(command: string[], mode: string, flags: Line, options: SpawnOptions = {}) {
  const args = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const child = spawn(command[0], [...command.slice(1), mode, ...args], {
    timeout: mode === "serve" ? 10 * TIMEOUT_MS : TIMEOUT_MS,
    killSignal: "SIGKILL",
    ...options,
    stdio: ["ignore", "pipe", "pipe"],
  });
  let logs = "";
  child.stderr.on("data", (chunk) => logs = (logs + chunk).slice(0, MAX_LOG_CHARS));
  const ended = once(child, "close").then(([status, signal]) => signal ?? status);
  const failure = async () => new Error(`${mode} ended with ${await ended}\n${logs}`);
  const line = new Promise<Line>((resolve, reject) => {
    createInterface({ input: child.stdout }).on("line", (text) => {
      // A launcher such as `dotnet run` prints lines of its own.
      if (text.startsWith("{")) resolve(Promise.try(JSON.parse, text));
    });
    failure().then(reject, reject);
  });
  return {
    pid: child.pid!,
    line,
    ended,
    failure,
    async [Symbol.asyncDispose]() {
      child.kill("SIGTERM");
      // Upstream's TypeScript peer does not stop while a connection is open.
      const grace = setTimeout(() => child.kill("SIGKILL"), GRACE_MS);
      await ended.finally(() => clearTimeout(grace));
    },
  };
}

/** Runs a mode to its end, which must be a success, and gives its line. */
export async function runMode(...args: Parameters<typeof startMode>) {
  const peer = startMode(...args);
  const line = await peer.line;
  if (await peer.ended !== 0) throw await peer.failure();
  return line;
}
