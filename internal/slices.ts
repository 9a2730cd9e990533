/** Long work that gives way to sockets and timers. */

import { afterSockets } from "./socket_turn.ts";

/** Work that may be paused at each `yield`. A step should take well under a millisecond. */
export type Steps<Result = void> = Generator<void, Result, void>;

/** How many records make a step. */
export const STEP_ITEMS = 32;

const SLICE_MS = 4;

/** Paused work takes turns, so the event loop waits for one slice however many jobs there are. */
const waiting: (() => void)[] = [];

function runNext(): void {
  waiting.shift()!();
  if (waiting.length > 0) afterSockets(runNext);
}

/** Resolves after the event loop has turned, and the work that has waited longer has had its slice. */
export function nextSlice(): Promise<void> {
  return new Promise((resolve) => waiting.push(resolve) === 1 && afterSockets(runNext));
}

function runSlice<Result>(steps: Steps<Result>): IteratorResult<void, Result> {
  let step = steps.next();
  if (step.done) return step;
  for (const end = performance.now() + SLICE_MS; !step.done && performance.now() < end;) step = steps.next();
  return step;
}

async function resume<Result>(steps: Steps<Result>): Promise<Result> {
  while (true) {
    await nextSlice();
    const step = runSlice(steps);
    if (step.done) return step.value;
  }
}

/** Runs work a few milliseconds at a time. If the first slice finishes it, the result is no promise. */
export function inSlices<Result>(steps: Steps<Result>): Result | Promise<Result> {
  const step = runSlice(steps);
  return step.done ? step.value : resume(steps);
}

/** Runs work to its end without a pause. */
export function atOnce<Result>(steps: Steps<Result>): Result {
  let step = steps.next();
  while (!step.done) step = steps.next();
  return step.value;
}

/** Visits each item, as steps. */
export function* eachInSteps<T>(items: Iterable<T>, visit: (item: T) => unknown): Steps {
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % STEP_ITEMS === 0) yield;
  }
}
