import { TransportError } from "../error/transport.ts";

/** Runs `dial` with a signal that aborts with the caller's, or with `connect_timeout` after `limit` milliseconds. */
export async function withConnectDeadline<T>(
  url: string,
  limit: number,
  signal: AbortSignal | undefined,
  dial: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController(), option = "connectTimeoutMs";
  const message = `Cannot connect to ${url}: no answer within ${option} (${limit})`;
  const timer = setTimeout(
    () => deadline.abort(new TransportError("connect_timeout", message, { url, option, limit })),
    limit,
  );
  try {
    return await dial(signal ? AbortSignal.any([signal, deadline.signal]) : deadline.signal);
  } finally {
    clearTimeout(timer);
  }
}
