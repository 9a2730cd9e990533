import { hasNetAccess } from "../permissions.ts";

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
  /** How many datagrams of the default size its receive buffer holds, where that is known. */
  readonly room?: number;
  /** Sends datagrams, whose bytes must not change afterwards. It never throws: one that cannot go is lost. */
  send(datagrams: Uint8Array[], to: UdpAddress): void;
  /** Whether the kernel cuts up what is sent to this peer, so that one call sends many datagrams. */
  offloads?(to: UdpAddress): boolean;
  /** Lets pending datagrams leave, then frees the port. */
  close(): Promise<void>;
}

/** Datagrams that may wait for the operating system before more are dropped. */
export const MAX_PENDING_DATAGRAMS = 4096;

const PERMANENT_CODES = new Set<unknown>(["EMSGSIZE", "EINVAL", "EAFNOSUPPORT"]);

/** Whether a send error is about the datagram or its address. Any other, ICMP errors included, counts as loss. */
export function isPermanentSendError(error: unknown): boolean {
  return PERMANENT_CODES.has((error as { code?: string }).code);
}

/** The socket that was `asked` for and is bound to `local`, on a runtime that sends one datagram per asynchronous call. */
export function sendOneByOne(
  asked: UdpAddress,
  local: UdpAddress,
  handlers: UdpHandlers,
  sendOne: (datagram: Uint8Array, to: UdpAddress) => Promise<unknown>,
  closeSocket: () => Promise<void>,
): UdpSocket {
  let pending = 0;
  let onIdle: (() => void) | undefined;
  let closing: Promise<void> | undefined;
  const settle = (): void => {
    if (--pending === 0) onIdle?.();
  };
  return {
    local,
    send(datagrams, to): void {
      // Deno's permission may be for the name that was bound, and not for its address.
      const named = to.address === local.address ? { address: asked.address, port: to.port } : to;
      const fail = (error: unknown): void => {
        settle();
        if (!hasNetAccess(named)) handlers.onUnsendable(to, new Error("it requires net access; run with --allow-net"));
        else if (isPermanentSendError(error)) handlers.onUnsendable(to, error);
      };
      for (const datagram of datagrams) {
        if (closing || pending >= MAX_PENDING_DATAGRAMS) return;
        pending++;
        sendOne(datagram, named).then(settle, fail);
      }
    },
    close: () =>
      closing ??= new Promise<void>((resolve) => pending > 0 ? onIdle = resolve : resolve()).then(closeSocket),
  };
}
