/** The two kinds of HTTP request, as the runner sees them: answered by one frame, or by a stream of them. */

import { OperationError } from "../../error/operation.ts";
import { Wakeup } from "../../internal/wait.ts";
import type { Caller, RunningCall } from "./call.ts";
import { type AnswerFrame, FRAMES_TYPE } from "./wire.ts";

/** Under the 10 seconds after which `Bun.serve` closes a silent response. */
const KEEP_ALIVE_MS = 4000;
const MAX_UNREAD_BYTES = 64 * 1024;
const encoder = new TextEncoder();

/** A request that is answered by its one call's last frame. */
export class HttpCaller implements Caller {
  readonly form = "json";
  calls: readonly RunningCall[] = [];

  constructor(readonly request: Request) {}

  watch(): void {
    const { signal } = this.request;
    if (signal.aborted) this.leave();
    else signal.addEventListener("abort", () => this.leave());
  }

  /** Cuts short whatever has not ended. */
  protected leave(): void {
    for (const call of this.calls) if (!call.last) call.cutShort(new OperationError("canceled", "The caller has gone"));
  }
}

/** A request that is answered by a frame on each line. Streams wait while the caller is not reading. */
export class FrameStream extends HttpCaller {
  readonly #read = new Wakeup();
  #keepAlive: ReturnType<typeof setInterval> | undefined;
  /** Unset once the body has ended. */
  #output: ReadableStreamDefaultController<Uint8Array> | undefined;
  readonly #body = new ReadableStream<Uint8Array>({
    start: (output) => void (this.#output = output),
    pull: () => this.#read.notify(),
    cancel: () => {
      this.#output = undefined;
      this.leave();
    },
  }, { highWaterMark: MAX_UNREAD_BYTES, size: (chunk) => chunk.length });

  emit(frame: AnswerFrame): void | Promise<void> {
    this.#output?.enqueue(encoder.encode(`${JSON.stringify(frame)}\n`));
    if (!frame.fin) return this.#isFull() ? this.#read.wait() : undefined;
    // The call that ended may be one that waits for room.
    this.#read.notify();
    if (!this.calls.every(({ last }) => last)) return;
    clearInterval(this.#keepAlive);
    this.#output?.close();
    this.#output = undefined;
  }

  /** The response, once the calls have been started. */
  response(): Response {
    if (this.#output) {
      this.#keepAlive = setInterval(() => this.#isFull() || this.#output?.enqueue(encoder.encode("\n")), KEEP_ALIVE_MS);
    }
    return new Response(this.#body, { headers: { "Content-Type": FRAMES_TYPE, "Cache-Control": "no-store" } });
  }

  #isFull(): boolean {
    return (this.#output?.desiredSize ?? 1) <= 0;
  }
}
