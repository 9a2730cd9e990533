/** How the directory's parts ask and answer over a connection. */

import { checkOptions, is } from "../../internal/options.ts";
import type { CultNetMessage } from "../../contracts/message.ts";
import type { Client } from "../client/api.ts";
import { expectAnswer, type MessageOf } from "../client/link.ts";
import type { RequestOptions } from "../deadline.ts";
import type { MessageService } from "../message_service.ts";
import { Refused } from "../../error/refused.ts";
import type { Peer } from "../peer.ts";

/** Options of a catalog's service. */
export interface CatalogServiceOptions<Request> {
  /** Decides each request; anything but `true` refuses it. Without it, every peer of the server is answered. */
  readonly canAsk?: (access: { readonly peer: Peer; readonly request: Request }) => boolean | Promise<boolean>;
}

type Version = CultNetMessage["schemaVersion"];

/** Sends a request, and refuses an answer of any version but `expected`. */
export async function ask<V extends Version>(
  client: Client,
  request: { readonly schemaVersion: Version },
  expected: V,
  { signal, timeoutMs }: RequestOptions,
): Promise<MessageOf<V>> {
  const build = (messageId: string): CultNetMessage => ({ ...request, messageId }) as CultNetMessage;
  return expectAnswer(await client.request(build, { signal, timeoutMs }), expected);
}

/** A service that answers one version of request, once `canAsk` (if there is one) has said exactly `true`. */
export function answering<V extends Version>(
  version: V,
  options: CatalogServiceOptions<MessageOf<V>>,
  answer: (request: MessageOf<V>) => CultNetMessage,
): MessageService {
  checkOptions(options, "make the service", { canAsk: is.function });
  const { canAsk } = options;
  return {
    versions: [version],
    guarded: canAsk !== undefined,
    async handle(request: MessageOf<V>, session): Promise<void> {
      if (canAsk && await canAsk({ peer: session.peer, request }) !== true) {
        throw new Refused(`${version} is not allowed`);
      }
      if (!session.signal.aborted) session.send(answer(request));
    },
  };
}
