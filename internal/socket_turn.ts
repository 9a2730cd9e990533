/** Until its event loop idles, Deno looks at sockets only every 61 turns. An empty turn takes about a microsecond. */
export const TURNS_PER_POLL: number = "Deno" in globalThis ? 62 : 1;

/** Turns that take longer than this together are full of other work, and are not waited for. */
const MAX_WAIT_MS = 8;

/** Calls `task` once the runtime has had a look at its sockets. Long work that gives way must do so through this. */
export function afterSockets(task: () => void): void {
  const giveUpAt = performance.now() + MAX_WAIT_MS;
  let left = TURNS_PER_POLL;
  const turn = (): unknown => --left === 0 || performance.now() > giveUpAt ? task() : setImmediate(turn);
  setImmediate(turn);
}
