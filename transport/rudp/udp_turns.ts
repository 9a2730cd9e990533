import { setImmediate } from "node:timers";
import { Fifo } from "../../internal/fifo.ts";
import { TURNS_PER_POLL } from "../../internal/socket_turn.ts";

/** Sending to many peers at once draws as many answers, and a socket's buffer holds only so many until it is read. */
const DATAGRAMS_PER_TURN = 64;
/** A program whose turns are long would fall behind, so a turn may also send this many for each of its milliseconds. */
const DATAGRAMS_PER_MS = 32;
/** Turns that take longer than this together are not empty, and are not waited for. */
const MAX_PAUSE_MS = 1;

const senders = new Fifo<() => number>();
let isScheduled = false;
/** When the last turn ended, if it left senders waiting. */
let pausedAt = Infinity;
let turnsToSkip = 0;

/**
 * Calls `sender`, which returns how many datagrams it sent, at the end of this turn of the event loop. If many are
 * sent, the senders that are left go in the next turns, so that sockets are read in between.
 */
export function sendInTurn(sender: () => number): void {
  senders.push(sender);
  schedule();
}

function schedule(): void {
  if (!isScheduled) setImmediate(takeTurn);
  isScheduled = true;
}

function takeTurn(): void {
  isScheduled = false;
  const pauseMs = performance.now() - pausedAt;
  if (turnsToSkip-- > 0 && pauseMs < MAX_PAUSE_MS) return schedule();
  const isAlone = senders.length === 1;
  let allowance = Math.max(DATAGRAMS_PER_TURN, pauseMs * DATAGRAMS_PER_MS);
  for (let waiting = senders.length; waiting > 0 && allowance > 0; waiting--) allowance -= senders.shift()!();
  // A lone sender is held back by its own window, and draws too few answers to need a pause.
  const isPaused = allowance <= 0 && senders.length > (isAlone ? 1 : 0);
  pausedAt = isPaused ? performance.now() : Infinity;
  turnsToSkip = isPaused ? TURNS_PER_POLL - 1 : 0;
  if (senders.length > 0) schedule();
}
