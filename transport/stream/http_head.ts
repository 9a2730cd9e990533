import { Buffer } from "node:buffer";
import type { Socket } from "node:net";

const MAX_HEAD_BYTES = 16_384;
const BLANK_LINE = "\r\n\r\n";

/** The start of an HTTP/1.1 request or response. */
export interface HttpHead {
  readonly firstLine: string;
  readonly headers: Headers;
  /** What was read beyond the blank line. */
  readonly rest: Uint8Array;
}

/** Reads a head and leaves the socket paused. It rejects if the head is malformed or too long, or never comes. */
export async function readHead(socket: Socket): Promise<HttpHead> {
  const [text, rest] = await new Promise<[string, Uint8Array]>((resolve, reject) => {
    let text = "";
    const onData = (chunk: Buffer): void => {
      const before = text.length;
      text += chunk.toString("latin1", 0, MAX_HEAD_BYTES - before);
      const end = text.indexOf(BLANK_LINE, before - BLANK_LINE.length);
      if (end < 0 && text.length < MAX_HEAD_BYTES) return;
      socket.pause().off("data", onData);
      if (end < 0) reject(new Error(`the HTTP head is longer than ${MAX_HEAD_BYTES} bytes`));
      else resolve([text.slice(0, end), chunk.subarray(end + BLANK_LINE.length - before)]);
    };
    socket.on("error", reject).once("close", () => reject(new Error("the socket closed during the handshake")));
    socket.on("data", onData).resume();
  });
  const [firstLine, ...lines] = text.split("\r\n");
  const headers = new Headers();
  for (const line of lines) {
    const colon = line.indexOf(":");
    headers.append(line.slice(0, Math.max(0, colon)), line.slice(colon + 1));
  }
  return { firstLine, headers, rest };
}

/** The bytes of a head. `Headers` refuses a name or value that could add a line. */
export function formatHead(firstLine: string, headers: HeadersInit): Uint8Array {
  const lines = [...new Headers(headers)].map(([name, value]) => `${name}: ${value}`);
  return Buffer.from([firstLine, ...lines].join("\r\n") + BLANK_LINE, "latin1");
}

/** Whether a header that is a comma-separated list has `token`, in any case. */
export function listsToken(headers: Headers, name: string, token: string): boolean {
  return (headers.get(name) ?? "").split(",").some((item) => item.trim().toLowerCase() === token);
}
