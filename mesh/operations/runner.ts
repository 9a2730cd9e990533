import type { JsonValue } from "../../cache/codec/json_form.ts";
import { type ErrorObject, OperationError } from "../../error/operation.ts";
import { Wakeup } from "../../internal/wait.ts";
import { type Caller, RunningCall } from "./call.ts";
import { type AnswerFrame, errorFrame, repack, resultOf } from "./wire.ts";
import type { ServiceSettings } from "./handlers.ts";
import { resolveInput, type Step } from "./plan.ts";
import { identify } from "./viewers.ts";
import { Replays } from "./replays.ts";
import { describeFailure, INTERNAL, type PackedOutput, packOutput } from "./results.ts";

const BYTES_PER_SLOT = 16 * 1024;
const CUT_SHORT: ErrorObject = { code: "canceled", message: "The command was cut short, and may have had its effect" };
const COMMITTED: ErrorObject = { code: "canceled", message: "The command was cut short after it had committed" };

/** The error for a call that a closing service or server will not finish. */
export function closing(): OperationError {
  return new OperationError("unavailable", "The service is closing");
}

/** Waiting for a value that is already there would cost every call a timer. */
function isThenable<T>(value: T | Promise<T>): value is Promise<T> {
  return typeof (value as Promise<T> | undefined)?.then === "function";
}

/** Runs a service's operations, for whichever binding. */
export class Runner {
  readonly #replays: Replays;
  /** The calls whose handlers have not returned. One that was cut short keeps its slot until then. */
  readonly #calls = new Set<RunningCall>();
  readonly #idle = new Wakeup();
  #slots = 0;
  #closing = false;

  constructor(readonly settings: ServiceSettings) {
    this.#replays = new Replays(settings.maxReplayBytes);
  }

  /** Takes on a request of `bytes`, or throws. Pass the result to `run` at once. */
  admit(steps: readonly Step[], caller: Caller, bytes: number): RunningCall[] {
    const { maxConcurrent } = this.settings;
    if (this.#closing) throw closing();
    const slotsEach = 1 + Math.floor(bytes / steps.length / BYTES_PER_SLOT);
    // An idle service takes any request, or a large one could never run.
    if (this.#slots > 0 && this.#slots + slotsEach * steps.length > maxConcurrent) {
      const message = `The service has maxConcurrent (${maxConcurrent}) operations under way`;
      throw new OperationError("resource_exhausted", message, { retryable: true });
    }
    const now = steps.some(({ deadline }) => deadline !== Infinity) ? performance.now() : 0;
    return steps.map((step) => new RunningCall(step, caller, this.settings, slotsEach, now));
  }

  /** Starts the calls of one request. Each emits frames up to its last, whatever its handler does. */
  run(calls: readonly RunningCall[]): void {
    let commands: Promise<void> | undefined;
    for (const call of calls) {
      if (call.operation.kind === "command") commands = this.#runCall(call, calls, commands);
      else this.#runCall(call, calls, undefined);
      if (call.hasReturned) continue;
      this.#slots += call.slots;
      this.#calls.add(call);
      call.startTimer();
    }
  }

  /** Takes no more requests, ends the streams, and waits up to `graceMs` before it cuts the rest short. */
  async close(graceMs: number): Promise<void> {
    this.#closing = true;
    for (const call of this.#calls) if (call.operation.kind === "stream") call.cutShort(closing());
    const timer = setTimeout(() => this.#idle.notify(), graceMs);
    if (this.#calls.size > 0) await this.#idle.wait();
    clearTimeout(timer);
    for (const call of this.#calls) call.cutShort(closing());
  }

  async #runCall(call: RunningCall, batch: readonly RunningCall[], earlier: Promise<void> | undefined): Promise<void> {
    const { step, operation } = call;
    try {
      if (earlier) await earlier;
      if (this.settings.authorize) {
        const verdict = this.settings.authorize(call.origin);
        identify(call, { verdict: isThenable(verdict) ? await verdict : verdict });
      } else identify(call);
      const input = step.needs.length > 0 ? await this.#awaitInput(call, batch) : step.input;
      if (call.isOver()) return;
      if (operation.kind === "command") return call.end(await this.#runCommand(call, input));
      const value = step.route.handler(input, call);
      if (operation.kind === "stream") return await emitItems(call, await value as AsyncIterable<unknown>);
      const output = packOutput(isThenable(value) ? await value : value, call, call.caller.form);
      call.end(resultFrame(call, isThenable(output) ? await output : output));
    } catch (thrown) {
      call.end(errorFrame(step.id, await describeFailure(thrown, call)));
    } finally {
      call.hasReturned = true;
      if (this.#calls.size > 0 && this.#calls.delete(call)) this.#slots -= call.slots;
      if (this.#calls.size === 0) this.#idle.notify();
    }
  }

  /** Waits for the steps that a call refers to. If one fails, this ends the call. */
  async #awaitInput(call: RunningCall, batch: readonly RunningCall[]): Promise<unknown> {
    const results = new Map<number, JsonValue>();
    for (const op of call.step.needs) {
      const frame = await batch.find(({ step }) => step.id === op)!.ended();
      if (call.isOver()) return;
      if (frame.error) {
        const error = { type: "DependencyFailed", message: `Operation ${op} failed`, data: { op } };
        return call.end(errorFrame(call.step.id, { code: "failed_precondition", ...error }));
      }
      results.set(op, resultOf(frame) as JsonValue);
    }
    return resolveInput(call.step, results, this.settings);
  }

  async #runCommand(call: RunningCall, input: unknown): Promise<AnswerFrame> {
    const { id, key, route } = call.step, run = (): Promise<AnswerFrame> => runHandler(call, input);
    const frame =
      await (key === undefined ? run() : route.durable?.run(call, input) ?? this.#replays.once(call, input, run));
    const needsJson = frame.ok instanceof Uint8Array && call.caller.form === "json";
    return { ...frame, id, ok: needsJson ? repack(route.operation.output, frame.ok!, "json") : frame.ok };
  }
}

function resultFrame({ step: { id }, operation }: RunningCall, { packed, errors }: PackedOutput): AnswerFrame {
  return operation.kind === "query" ? { id, data: packed, errors, fin: true } : { id, ok: packed, errors, fin: true };
}

async function emitItems(call: RunningCall, items: AsyncIterable<unknown>): Promise<void> {
  const { id } = call.step;
  for await (const value of items) {
    const { packed: item, errors } = await packOutput(value, call, "json");
    if (!call.isOver()) await call.caller.emit?.({ id, item, errors });
    if (call.last) return;
  }
  call.end({ id, fin: true });
}

/** Only an error that the handler chose to throw shows that the command had no effect. */
async function runHandler(call: RunningCall, input: unknown): Promise<AnswerFrame> {
  const { id, route } = call.step;
  if (call.isOver()) return (call.mayHaveEffect = false, call.last!);
  call.mayHaveEffect = true;
  try {
    return resultFrame(call, await packOutput(await route.handler(input, call), call, call.caller.form));
  } catch (thrown) {
    const stopped = call.wasCutShortBy(thrown);
    const error = !stopped ? await describeFailure(thrown, call) : call.hasCommitted ? COMMITTED : CUT_SHORT;
    call.mayHaveEffect = stopped || call.hasCommitted || error === INTERNAL;
    return errorFrame(id, call.mayHaveEffect ? { ...error, retryable: false } : error);
  }
}
