import type { SelectionSubscribeMessage, SubscribeMessage } from "../../contracts/messages/subscription.ts";
import { MAX_PAGE } from "../../contracts/messages/selection.ts";
import { invalidField, Refused } from "../../error/refused.ts";
import { emptyResponse, type ReadContext } from "./reads.ts";
import { selectPage, wholePage } from "./selection_page.ts";
import { compileLiveSelection, type Query, sizeOfTexts } from "./selection_query.ts";
import { sendBounded, startSnapshot } from "./snapshot_sender.ts";
import { countRecords, type Section } from "./snapshot_source.ts";
import { ServerSubscription } from "./subscription.ts";
import { TopSubscription } from "./selection_top.ts";

const MAX_ID_LENGTH = 1024;
/** How many keys one connection's filters may name, each counted by its size. */
const MAX_FILTER_BYTES = 16 * 2 ** 20;

type Subscription = ServerSubscription | TopSubscription;

/** One connection's subscriptions, by id. */
export class PeerSubscriptions {
  readonly #byId = new Map<string, { readonly subscription: Subscription; readonly filterBytes: number }>();
  #filterBytes = 0;
  /** The size of the changes that wait for a hook or for room in the connection's queue. */
  backlogBytes = 0;

  constructor(readonly context: ReadContext) {}

  /** Starts a subscription in place of any with its id, and sends its snapshot. A large one goes on after it resolves. */
  async start(request: SubscribeMessage | SelectionSubscribeMessage): Promise<void> {
    const { context } = this;
    const { state, access, sender, gate } = context;
    const { messageId, includeSnapshot } = request;
    const id = request.subscriptionId.trim() ? request.subscriptionId : messageId;
    this.end(id);
    const query = "selection" in request ? compileLiveSelection(request.selection, state.names) : undefined;
    if (query) await state.index.prepare(query);
    if (query?.order) {
      const top = this.#admit(id, messageId, query.sizeInBytes, () => new TopSubscription(this, id, messageId, query));
      return await top.begin(includeSnapshot);
    }
    const { schemaIds, recordKeys } = request as SubscribeMessage;
    const documents = query?.documents ?? state.names.among(schemaIds);
    const keys = query ? query.keys : recordKeys && new Set(recordKeys);
    const identity = keys
      ? undefined
      : JSON.stringify([documents.map(({ schemaId }) => schemaId), query?.selection.fields]);
    const capture = (): Section[] => query?.test ? this.#matching(query) : state.snapshots.capture(documents, keys);
    const subscription = this.#admit(
      id,
      messageId,
      query?.sizeInBytes ?? sizeOfTexts(recordKeys),
      () => new ServerSubscription(this, id, messageId, { documents, keys, test: query?.test, identity }, capture),
    );
    const mayLoad = includeSnapshot && sender.readsParts &&
      (!query || (query.selection.limit === null && query.selection.projection === "document"));

    // Nothing is awaited between finding the records and beginning, so the changes start exactly where they leave off.
    const answer = async (sections: Section[]): Promise<void> => {
      if (mayLoad && (!query || countRecords(sections) > MAX_PAGE)) {
        return await subscription.load(sections);
      }
      const [page, readable] = await Promise.all([
        query && (includeSnapshot ? selectPage(context, messageId, query) : wholePage(context, messageId, query)),
        subscription.delivered.admit(sections),
      ]);
      if (page) sender.sendFrame(page);
      else await sendBounded(context, emptyResponse(messageId), includeSnapshot ? readable : []);
    };
    const needsRecords = !access.seesAll || mayLoad || (includeSnapshot && !query);
    const { count, sent } = await startSnapshot(
      context,
      needsRecords && !keys && !query?.test ? documents : [],
      () => needsRecords ? subscription.capture() : [],
      (sections) => subscription.begin(() => answer(sections)),
    ).catch((error) => {
      this.end(subscription);
      throw error;
    });
    await (mayLoad && count > MAX_PAGE ? gate.stream(sent, messageId) : sent);
  }

  /**
   * Asks `canRead` again about every record that the peer subscribes to. It resolves once the peer has been sent those
   * that it gains, as `added`, and those that it loses, as `removed`.
   */
  async judgeAgain(): Promise<void> {
    const { access, state } = this.context;
    if (access.seesAll) return;
    state.subscribers.flush();
    await Promise.all(this.#byId.values().map(({ subscription }) => subscription.review()));
  }

  /** Resolves once the changes that wait have been sent. */
  sent(): Promise<unknown> {
    return Promise.all(this.#byId.values().map(({ subscription }) => subscription.sending));
  }

  /** Ends a subscription, or the one with this id if there is one. */
  end(which: Subscription | string): void {
    const entry = this.#byId.get(typeof which === "string" ? which : which.id);
    if (!entry || (typeof which !== "string" && which !== entry.subscription)) return;
    entry.subscription.end();
    this.#byId.delete(entry.subscription.id);
    this.#countFilter(-entry.filterBytes);
  }

  /** Ends every subscription. */
  endAll(): void {
    for (const id of this.#byId.keys()) this.end(id);
  }

  #matching(query: Query): Section[] {
    const { documents } = query;
    const rows = this.context.state.index.matching(query);
    if (documents.length === 1) return [{ document: documents[0], records: rows }];
    return documents.map((document) => ({ document, records: rows.filter((row) => row.document === document) }));
  }

  #countFilter(bytes: number): void {
    this.#filterBytes += bytes;
    this.context.sender.count(bytes);
  }

  #admit<Made extends Subscription>(id: string, messageId: string, filterBytes: number, create: () => Made): Made {
    const { maxSubscriptions } = this.context.state.settings;
    if (id.trim() === "" || id.length > MAX_ID_LENGTH || messageId.length > MAX_ID_LENGTH) {
      throw invalidField("subscriptionId", `A subscription needs an id of 1 to ${MAX_ID_LENGTH} characters`);
    }
    if (this.#byId.size >= maxSubscriptions) {
      throw new Refused(
        `This connection has maxSubscriptions (${maxSubscriptions}) subscriptions already`,
        "limit_reached",
      );
    }
    if (this.#filterBytes + filterBytes > MAX_FILTER_BYTES) {
      throw new Refused(
        `The keys and values that this connection subscribes to would pass ${MAX_FILTER_BYTES} bytes`,
        "limit_reached",
      );
    }
    const subscription = create();
    this.#byId.set(id, { subscription, filterBytes });
    this.#countFilter(filterBytes);
    return subscription;
  }
}
