/** How the directory's parts ask and answer over a connection. */

import type { CultNetMessage } from "../../contracts/message.ts";
import type { Client } from "../client/api.ts";
import { expectAnswer, type MessageOf } from "../client/link.ts";
import type { RequestOptions } from "../deadline.ts";
import type { MessageService } from "../message_service.ts";
import { Refused } from "../../error/refused.ts";
import type { Peer } from "../peer.ts";

type Version = CultNetMessage["schemaVersion"];

/** Sends a request, and refuses an answer of any version but `expected`. */
export async function ask<V extends Version>(
  client: Client,
  build: (messageId: string) => CultNetMessage,
  expected: V,
  { signal, timeoutMs }: RequestOptions,
): Promise<MessageOf<V>> {
  return expectAnswer(await client.request(build, { signal, timeoutMs }), expected);
}

/** A service that answers one version of request, once `allows` (if there is one) has said exactly `true`. */
export function answering<V extends Version>(
  version: V,
  allows: ((request: MessageOf<V>, peer: Peer) => boolean | Promise<boolean>) | undefined,
  answer: (request: MessageOf<V>) => CultNetMessage,
): MessageService {
  return {
    versions: [version],
    guarded: allows !== undefined,
    async handle(request: MessageOf<V>, session): Promise<void> {
      if (allows && await allows(request, session.peer) !== true) throw new Refused(`${version} is not allowed`);
      if (!session.signal.aborted) session.send(answer(request));
    },
  };
}
