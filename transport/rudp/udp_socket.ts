/** Where a datagram comes from or goes to. */
export interface UdpAddress {
  /** An IP address, without brackets. */
  readonly address: string;
  readonly port: number;
}

/** Text that two addresses share only if they are the same. */
export function udpKey({ address, port }: UdpAddress): string {
  return `${port} ${address}`;
}

/** What a socket tells its owner. */
export interface UdpHandlers {
  /** A datagram arrived. Its bytes are valid only during the call. */
  onDatagram(datagram: Uint8Array, from: UdpAddress): void;
  /** Sending to `to` failed in a way that trying again cannot mend. */
  onUnsendable(to: UdpAddress, cause: unknown): void;
}

/** A bound UDP socket, the same on every runtime. */
export interface UdpSocket {
  readonly local: UdpAddress;
  /** Sends datagrams, whose bytes must not change afterwards. It never throws: one that cannot go is lost. */
  send(datagrams: Uint8Array[], to: UdpAddress): void;
  /** Lets pending datagrams leave, then frees the port. */
  close(): Promise<void>;
}

/** Datagrams that may wait for the operating system before more are dropped. */
export const MAX_PENDING_DATAGRAMS = 4096;

const PERMANENT_CODES = new Set<unknown>(["EMSGSIZE", "EINVAL", "EAFNOSUPPORT"]);

/** Whether a send error is about the datagram or its address. Any other, ICMP errors included, counts as loss. */
export function isPermanentSendError(error: unknown): boolean {
  const { code, name } = error as { code?: string; name?: string };
  return PERMANENT_CODES.has(code) || name === "NotCapable"; // Deno, without --allow-net for that address.
}

/** Builds `send` and `close` for a runtime that sends one datagram per asynchronous call. */
export function sendOneByOne(
  handlers: UdpHandlers,
  sendOne: (datagram: Uint8Array, to: UdpAddress) => Promise<unknown>,
  closeSocket: () => Promise<void>,
): Pick<UdpSocket, "send" | "close"> {
  let pending = 0;
  let onIdle: (() => void) | undefined;
  let closing: Promise<void> | undefined;
  const settle = (): void => {
    if (--pending === 0) onIdle?.();
  };
  return {
    send(datagrams, to): void {
      const fail = (error: unknown): void => {
        settle();
        if (isPermanentSendError(error)) handlers.onUnsendable(to, error);
      };
      for (const datagram of datagrams) {
        if (closing || pending >= MAX_PENDING_DATAGRAMS) return;
        pending++;
        sendOne(datagram, to).then(settle, fail);
      }
    },
    close: () =>
      closing ??= new Promise<void>((resolve) => pending > 0 ? onIdle = resolve : resolve()).then(closeSocket),
  };
}
