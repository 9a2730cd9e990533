/** How a client's request reaches a service over HTTP. */

import { codeOfStatus, isOperationCode } from "../../error/operation_codes.ts";
import { OperationError } from "../../error/operation.ts";
import { PROBLEM_TYPE_BASE } from "../../error/problem_details.ts";
import { RequestTimeoutError } from "../../error/request.ts";
import { invalidOption } from "../../internal/options.ts";
import { MAX_TIMER_MS } from "../../internal/timers.ts";
import { type AnswerFrame, type Carrier, checkFrame, FRAMES_TYPE, isObject, mediaTypeOf } from "./wire.ts";
import { unreadable } from "./outcome.ts";

const MAX_FRAME_BYTES = 64 * 1024 * 1024;

/** Gives each line of a body, or the whole of it as one. */
async function* piecesOf({ body }: Response, byLine: boolean): AsyncIterable<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let held = "";
  for await (const chunk of body ?? []) {
    const text = decoder.decode(chunk, { stream: true }), lines = byLine ? text.split("\n") : [text];
    lines[0] = held + lines[0];
    held = lines.pop()!;
    yield* lines;
    if (held.length > MAX_FRAME_BYTES) {
      throw new OperationError("resource_exhausted", `The answer has a frame of more than ${MAX_FRAME_BYTES} bytes`);
    }
  }
  // A last line with no end is a frame that was cut off.
  if (!byLine) yield held;
}

/** Reads a frame, or Problem Details as the frame that fails a batch. */
function frameIn(text: string, { ok, status, headers }: Response): AnswerFrame {
  try {
    const json = JSON.parse(text);
    if (!ok && isObject(json) && typeof json.code === "string" && "detail" in json) {
      const type = "data" in json ? json.title : undefined;
      // A gateway's own 5xx may come after it has passed the request on.
      const meta = status >= 500 && json.type !== PROBLEM_TYPE_BASE + json.code ? { effect: "possible" } : undefined;
      return checkFrame({ error: { ...json, type, message: json.detail }, meta });
    }
    if (!ok && !isOperationCode(json.error.code)) throw new TypeError("it is not an error");
    return checkFrame(status >= 500 && json.id === undefined ? { ...json, meta: { effect: "possible" } } : json);
  } catch (error) {
    throw ok
      ? unreadable(error)
      : new OperationError(codeOfStatus(status), `The server answered with status ${status}`, {
        retryable: status === 429 && headers.has("retry-after") || undefined,
      });
  }
}

/** The pause that a response asks for, in seconds or until a date. */
function retryAfterMs({ headers }: Response): number {
  const text = headers.get("retry-after") ?? "0";
  return (/^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now()) || 0;
}

/** Whether `fetch` failed before it had a connection. Bun says so by a code, Deno in words, and a browser not at all. */
function neverConnected(error: Error & { code?: string }): boolean {
  const text = `${error.message} ${(error.cause as Error | undefined)?.message}`;
  return ["ConnectionRefused", "ECONNREFUSED", "ENOTFOUND"].includes(error.code!) ||
    text.includes("client error (Connect)");
}

/** Calls the services that are mounted under a URL. */
export function httpCarrier(url: string | URL, given: HeadersInit | undefined): Carrier {
  const base = URL.parse(url);
  if (base?.protocol !== "http:" && base?.protocol !== "https:") {
    throw invalidOption("target", "an http or https URL; for any other, dial it and pass the client");
  }
  const directory = base.origin + base.pathname.replace(/\/?$/, "/");
  const headers = new Headers(given);
  headers.set("Content-Type", "application/json");
  headers.set("Accept", `application/json, ${FRAMES_TYPE}`);
  return async function* (attempt) {
    const { service, batch, signal, timeoutMs } = attempt;
    const ended = new AbortController();
    const abort = (): void => ended.abort(signal!.reason);
    const timer = timeoutMs > MAX_TIMER_MS
      ? undefined
      : setTimeout(() => ended.abort(new RequestTimeoutError(timeoutMs)), timeoutMs);
    signal?.addEventListener("abort", abort);
    try {
      attempt.mayHaveRun = true;
      const response = await fetch(directory + service + base.search, {
        method: "POST",
        headers,
        // If a connection that it has used before is lost, Deno sends a string again unasked, but not a Blob.
        body: attempt.isRepeatable ? JSON.stringify(batch) : new Blob([JSON.stringify(batch)]),
        // Following one would hand the headers and the arguments to another server.
        redirect: "manual",
        signal: ended.signal,
      });
      attempt.retryAfterMs = retryAfterMs(response);
      // With these, a proxy says that it did not pass the request on.
      if ([401, 403, 404, 405, 413, 429].includes(response.status)) attempt.mayHaveRun = false;
      const byLine = mediaTypeOf(response.headers.get("content-type")) === FRAMES_TYPE;
      for await (const text of piecesOf(response, byLine)) {
        ended.signal.throwIfAborted();
        if (!byLine || text.trim()) yield frameIn(text, response);
      }
    } catch (cause) {
      ended.signal.throwIfAborted();
      if (cause instanceof OperationError) throw cause;
      if (neverConnected(cause as Error)) attempt.mayHaveRun = false;
      throw new OperationError("unavailable", `Cannot reach ${base.origin}: ${(cause as Error).message}`, { cause });
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  };
}
