/** When connections write. A server's tick touches hundreds, and a timer for each would cost as much as their writes. */

/** An acknowledgement that may wait for other data does so for one or two of these. */
export const ACK_PATIENCE_MS = 35;

/** A browser has no `setImmediate`, and slows a hidden tab's timers. */
const atEndOfTurn: (task: () => void) => unknown =
  (globalThis as { setImmediate?: typeof queueMicrotask }).setImmediate ?? queueMicrotask;

let due: (() => void)[] = [];
let patient = new Set<() => void>(), lessPatient = new Set<() => void>();
let timer: ReturnType<typeof setTimeout> | undefined;

/** Runs `write` once the frames of this turn are queued. */
export function writeSoon(write: () => void): void {
  if (due.push(write) === 1) atEndOfTurn(writeDue);
}

/** Runs `task` in a while, unless it is cancelled first. */
export function runPatiently(task: () => void): void {
  if (!lessPatient.has(task)) patient.add(task);
  timer ??= setTimeout(losePatience, ACK_PATIENCE_MS);
}

export function cancelPatient(task: () => void): void {
  if (!patient.delete(task)) lessPatient.delete(task);
}

function writeDue(): void {
  const writes = due;
  due = [];
  for (const write of writes) write();
}

function losePatience(): void {
  const tasks = lessPatient;
  [lessPatient, patient] = [patient, new Set()];
  timer = lessPatient.size > 0 ? setTimeout(losePatience, ACK_PATIENCE_MS) : undefined;
  for (const task of tasks) task();
}
