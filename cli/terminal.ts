/** The process's streams and signals. Every line passes through here, so no stored text can drive a terminal. */

import process from "node:process";
import { printable } from "../internal/printable.ts";
import { Failure } from "./failure.ts";

const CHUNK_CHARS = 64 * 1024;
const PROGRESS_EVERY_MS = 200;
const ITEMS_PER_CLOCK_READ = 64;
const SIGNALS = ["SIGINT", "SIGTERM"] as const;
const CLEAR_LINE = "\r\x1b[K";

type Batches<T> = Iterable<T>[] | AsyncIterable<Iterable<T>>;

/** A failed write is also an event, which would end the process if nothing listened. */
function ignore(): void {}

/**
 * Ends the process once its output has left. Left to end by itself, Deno 2.9 frees its fast calls while V8 may still be
 * compiling code that makes them, and a short, busy command then dies of a segmentation fault.
 */
export async function exit(code: number): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write("", resolve));
  process.exit(code);
}

/** Where a command writes, and how it learns that it should stop. */
export class Terminal implements Disposable {
  readonly #stopped = new AbortController();
  readonly #interrupt = (): void => {
    this[Symbol.dispose]();
    this.#stopped.abort();
  };
  #isOutputClosed = false;
  #showsProgress = false;

  constructor() {
    for (const stream of [process.stdout, process.stderr]) stream.off("error", ignore).on("error", ignore);
  }

  /** Whether the reader of the output has left, as `head` does. */
  get isOutputClosed(): boolean {
    return this.#isOutputClosed;
  }

  /** Turns the first Ctrl-C into an abort, for a command that has something to finish. Any other ends the process. */
  catchInterrupt(): AbortSignal {
    for (const signal of SIGNALS) process.on(signal, this.#interrupt);
    return this.#stopped.signal;
  }

  /** Writes lines as fast as they are read, and asks for no more once the reader has left. */
  async print(lines: Iterable<string>): Promise<void> {
    let chunk = "";
    for (const line of lines) {
      chunk += `${printable(line)}\n`;
      if (chunk.length < CHUNK_CHARS) continue;
      await this.#write(chunk);
      if (this.#isOutputClosed) return;
      chunk = "";
    }
    await this.#write(chunk);
  }

  /** Writes one JSON value: on one line for a program, or indented for a person. */
  printJson(value: unknown, indented = false): Promise<void> {
    return this.print(JSON.stringify(value, null, indented ? 2 : 0).split("\n"));
  }

  /** Writes a line for each item, and asks for no more batches once the reader has left. */
  async printBatches<T>(batches: Batches<T>, lineOf: (item: T) => string): Promise<void> {
    for await (const items of batches) {
      await this.print(Iterator.from(items).map(lineOf));
      if (this.#isOutputClosed) return;
    }
  }

  /** Writes one JSON object whose last member is `records`, a line for each, without holding the whole in memory. */
  async printListing<T>(head: object, batches: Batches<T>, toJson: (record: T) => unknown): Promise<void> {
    // Each line waits for the next record, which decides whether it ends in a comma.
    let line = JSON.stringify({ ...head, records: [] }).slice(0, -"]}".length);
    let comma = "";
    await this.printBatches(batches, (record) => {
      const previous = line + comma;
      [line, comma] = [JSON.stringify(toJson(record)), ","];
      return previous;
    });
    await this.print([line, "]}"]);
  }

  /** Writes a line to standard error. */
  warn(line: string): void {
    this.#clearProgress();
    process.stderr.write(`${printable(line)}\n`);
  }

  /** Gives each item, and shows how far it has come if that takes a while. */
  *track<T>(label: string, items: readonly T[], noun = "records"): Generator<T> {
    let dueAt = performance.now() + PROGRESS_EVERY_MS;
    for (let done = 0; done < items.length; done++) {
      if (done % ITEMS_PER_CLOCK_READ === 0 && performance.now() > dueAt) {
        this.#showProgress(`${label}: ${Math.floor(100 * done / items.length)}% of ${items.length} ${noun}`);
        dueAt = performance.now() + PROGRESS_EVERY_MS;
      }
      yield items[done];
    }
  }

  /** Waits for work whose length is unknown, and shows how long it has taken. */
  async during<T>(label: string, work: Promise<T>): Promise<T> {
    const start = performance.now();
    const show = (): void => this.#showProgress(`${label}: ${((performance.now() - start) / 1000).toFixed(1)} s`);
    const timer = setInterval(show, PROGRESS_EVERY_MS);
    try {
      return await work;
    } finally {
      clearInterval(timer);
    }
  }

  [Symbol.dispose](): void {
    this.#clearProgress();
    for (const signal of SIGNALS) process.off(signal, this.#interrupt);
  }

  async #write(text: string): Promise<void> {
    if (process.stdout.isTTY) this.#clearProgress();
    if (this.#isOutputClosed) return;
    try {
      await new Promise<void>((done, fail) => process.stdout.write(text, (error) => error ? fail(error) : done()));
    } catch (error) {
      const { code = "", message } = error as { code?: string; message: string };
      // A parent process may give a socket in place of a pipe, and its reader leaves with a reset.
      this.#isOutputClosed = ["EPIPE", "ECONNRESET"].includes(code);
      if (!this.#isOutputClosed) throw new Failure("store", `Cannot write the output: ${message}`);
    }
  }

  #showProgress(text: string): void {
    if (!process.stderr.isTTY) return;
    process.stderr.write(CLEAR_LINE + text);
    this.#showsProgress = true;
  }

  #clearProgress(): void {
    if (this.#showsProgress) process.stderr.write(CLEAR_LINE);
    this.#showsProgress = false;
  }
}
