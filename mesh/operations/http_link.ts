/** How a client's request reaches a service over HTTP. */

import { Buffer } from "node:buffer";
import { codeOfStatus, isOperationCode } from "../../error/operation_codes.ts";
import { OperationError } from "../../error/operation.ts";
import { RequestTimeoutError } from "../../error/request.ts";
import { checkFrame, type Frame, FRAMES_TYPE, isObject, type Link, mediaTypeOf } from "./wire.ts";
import { unreadable } from "./outcome.ts";

const MAX_FRAME_BYTES = 64 * 1024 * 1024;
const MAX_TIMER_MS = 2 ** 31 - 1;
const NEWLINE = 0x0a;

/** Gives each line of a body, or the whole of it as one. */
async function* piecesOf({ body }: Response, byLine: boolean): AsyncIterable<string> {
  let held: Uint8Array[] = [], bytes = 0;
  for await (let chunk of body ?? []) {
    for (let end; byLine && (end = chunk.indexOf(NEWLINE)) >= 0; chunk = chunk.subarray(end + 1)) {
      yield Buffer.concat([...held, chunk.subarray(0, end)]).toString();
      held = [], bytes = 0;
    }
    held.push(chunk);
    if ((bytes += chunk.length) > MAX_FRAME_BYTES) {
      throw new OperationError("resource_exhausted", `The answer has a frame of more than ${MAX_FRAME_BYTES} bytes`);
    }
  }
  // A last line with no end is a frame that was cut off.
  if (!byLine) yield Buffer.concat(held).toString();
}

/** Reads a frame, or Problem Details as the frame that fails a batch. */
function frameIn(text: string, { ok, status }: Response): Frame {
  try {
    const json = JSON.parse(text);
    if (!ok && isObject(json) && typeof json.code === "string" && "detail" in json) {
      const type = "data" in json ? json.title : undefined;
      return checkFrame({ error: { ...json, type, message: json.detail } });
    }
    if (!ok && !isOperationCode(json.error.code)) throw new TypeError("it is not an error");
    return checkFrame(json);
  } catch (error) {
    throw ok
      ? unreadable(error)
      : new OperationError(codeOfStatus(status), `The server answered with status ${status}`);
  }
}

/** Calls the services that are mounted under a URL. */
export function httpLink(url: string | URL, given: HeadersInit | undefined): Link {
  const base = new URL(url);
  if (base.protocol !== "http:" && base.protocol !== "https:") {
    throw new TypeError(`Cannot call operations at a ${base.protocol} URL: dial it, and pass the client`);
  }
  const directory = base.origin + base.pathname.replace(/\/?$/, "/");
  const headers = new Headers(given);
  headers.set("Content-Type", "application/json");
  headers.set("Accept", `application/json, ${FRAMES_TYPE}`);
  return async function* ({ service, batch, signal, timeoutMs }) {
    const ended = new AbortController();
    const abort = (): void => ended.abort(signal!.reason);
    const timer = timeoutMs > MAX_TIMER_MS
      ? undefined
      : setTimeout(() => ended.abort(new RequestTimeoutError(timeoutMs)), timeoutMs);
    signal?.addEventListener("abort", abort);
    try {
      const response = await fetch(directory + service + base.search, {
        method: "POST",
        headers,
        body: JSON.stringify(batch),
        // Following one would hand the headers and the arguments to another server.
        redirect: "manual",
        signal: ended.signal,
      });
      const byLine = mediaTypeOf(response.headers.get("content-type")) === FRAMES_TYPE;
      for await (const text of piecesOf(response, byLine)) {
        ended.signal.throwIfAborted();
        if (!byLine || text.trim()) yield frameIn(text, response);
      }
    } catch (cause) {
      ended.signal.throwIfAborted();
      if (cause instanceof OperationError) throw cause;
      throw new OperationError("unavailable", `Cannot reach ${base.origin}: ${(cause as Error).message}`, { cause });
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  };
}
