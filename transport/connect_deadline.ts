import { TransportError } from "../error/transport.ts";
import { after as afterRealTime } from "../internal/timers.ts";

/** Runs `dial` with a signal that aborts with the caller's, or with `connect_timeout` after `limit` milliseconds. */
export async function withConnectDeadline<T>(
  url: string,
  limit: number,
  signal: AbortSignal | undefined,
  dial: (signal: AbortSignal) => Promise<T>,
  after: typeof afterRealTime = afterRealTime,
): Promise<T> {
  const deadline = new AbortController(), option = "connectTimeoutMs";
  const message = `Cannot connect to ${url}: no answer within ${option} (${limit})`;
  const timeOut = (): void => deadline.abort(new TransportError("connect_timeout", message, { url, option, limit }));
  const cancel = after(limit, timeOut);
  try {
    return await dial(signal ? AbortSignal.any([signal, deadline.signal]) : deadline.signal);
  } finally {
    cancel();
  }
}
