import type { SelectionSubscribeMessage, SubscribeMessage } from "../../contracts/messages/subscription.ts";
import type { PeerSender } from "./peer_sender.ts";
import { invalidField, Refused } from "../../error/refused.ts";
import { emptyPage, selectPage } from "./selection_page.ts";
import { compileLiveSelection, sizeOfTexts } from "./selection_query.ts";
import { encodeRecords, type ReadContext } from "./reads.ts";
import { type Filter, ServerSubscription } from "./subscription.ts";

const MAX_ID_LENGTH = 1024;
/** How many keys one connection's filters may name, each counted by its size. */
const MAX_FILTER_BYTES = 16 * 2 ** 20;

/** One connection's subscriptions, by id. */
export class PeerSubscriptions {
  readonly #byId = new Map<string, ServerSubscription>();
  #filterBytes = 0;
  /** The size of the changes that wait for a hook or for room in the connection's queue. */
  backlogBytes = 0;

  constructor(readonly context: ReadContext, readonly sender: PeerSender) {}

  /** Starts a subscription in place of any with its id, and sends its snapshot. */
  async start(request: SubscribeMessage | SelectionSubscribeMessage): Promise<void> {
    const { state, access, bounds } = this.context;
    const { messageId, includeSnapshot } = request;
    const id = request.subscriptionId.trim() ? request.subscriptionId : messageId;
    this.end(id);
    const query = "selection" in request ? compileLiveSelection(request.selection, state.names) : undefined;
    const { schemaIds, recordKeys } = request as SubscribeMessage;
    const filter = query ?? { documents: state.names.among(schemaIds), keys: recordKeys && new Set(recordKeys) };
    const subscription = this.#admit(id, messageId, filter, query?.sizeInBytes ?? sizeOfTexts(recordKeys));

    // Nothing is awaited until the records have been found, so the changes begin exactly where they leave off.
    state.subscribers.add(subscription);
    const answer = async (): Promise<Uint8Array> => {
      const { context } = this;
      if (!query) {
        const selected = includeSnapshot || !access.seesAll ? state.find(filter.documents, recordKeys) : [];
        const readable = await subscription.admitInitial(selected);
        return encodeRecords(bounds, messageId, includeSnapshot ? readable : []);
      }
      const [frame] = await Promise.all([
        includeSnapshot ? selectPage(context, messageId, query) : emptyPage(context, messageId, query),
        access.seesAll || subscription.admitInitial(state.index.matching(query)),
      ]);
      return frame;
    };
    const answering = answer().then((frame) => this.sender.sendFrame(frame));
    subscription.holdUntil(answering.catch(() => this.end(id)));
    await answering;
  }

  /** Ends the subscription with this id, if there is one. */
  end(id: string): void {
    const subscription = this.#byId.get(id);
    if (!subscription) return;
    subscription.end();
    this.#byId.delete(id);
    this.#filterBytes -= subscription.filterBytes;
  }

  /** Ends every subscription. */
  endAll(): void {
    for (const id of this.#byId.keys()) this.end(id);
  }

  #admit(id: string, messageId: string, filter: Filter, filterBytes: number): ServerSubscription {
    const { maxSubscriptions } = this.context.state.settings;
    if (id.trim() === "" || id.length > MAX_ID_LENGTH || messageId.length > MAX_ID_LENGTH) {
      throw invalidField("subscriptionId", `A subscription needs an id of 1 to ${MAX_ID_LENGTH} characters`);
    }
    if (this.#byId.size >= maxSubscriptions) {
      throw new Refused(`This connection has maxSubscriptions (${maxSubscriptions}) subscriptions already`);
    }
    if (this.#filterBytes + filterBytes > MAX_FILTER_BYTES) {
      throw new Refused(`The keys and values that this connection subscribes to would pass ${MAX_FILTER_BYTES} bytes`);
    }
    const subscription = new ServerSubscription(this, id, messageId, filter, filterBytes);
    this.#byId.set(id, subscription);
    this.#filterBytes += filterBytes;
    return subscription;
  }
}
