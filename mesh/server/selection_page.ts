/** One page of a selection. Every page of one selection shows the records as they were at its first. */

import type { SelectionRequestMessage, SelectionResponseMessage } from "../../contracts/messages/selection.ts";
import { cursorStale } from "../../error/refusals.ts";
import { Refused } from "../../error/refused.ts";
import type { Cursor } from "./selection_cursor.ts";
import { hasWantedEdges, hideEdges, type LinkedRow, linkRows, wireEdges } from "./selection_edges.ts";
import { compileSelection, invalidSelection, type Query } from "./selection_query.ts";
import type { ReadContext } from "./reads.ts";
import type { Shard } from "./shards.ts";
import { toWire } from "../wire_documents.ts";
import type { Row } from "../../cache/row.ts";
import { FirstRows, readableAfter, readableRows } from "./selection_first_rows.ts";

/** A page, with one more row if there is another page. */
interface Found {
  readonly rows: Row[];
  readonly matched: number;
  readonly shard: Shard;
  readonly links?: ReadonlyMap<Row, LinkedRow>;
}

/** What a place in a list of rows costs. */
const BYTES_PER_LISTED = 16;

function stale({ state: { shards } }: ReadContext, { asOf, shard }: Start): Refused {
  const details = { asOf: BigInt(asOf), current: BigInt(shards.all[shard].log.latest) };
  return new Refused("The cursor is too old: start the selection again", cursorStale(details));
}

/** Where a page begins: at a cursor, or before the first record of this moment. */
type Start = Omit<Cursor, "after" | "action"> & Partial<Pick<Cursor, "after">>;

/** A page whose matches need no counting, so that only those near its start are looked at. */
async function findNear(context: ReadContext, query: Query, start: Start, asked?: Shard): Promise<Found> {
  const { shards } = context.state;
  const { moment, after, matched } = start;
  const isOwned = asked && ((row: Row): boolean => shards.owner(row.document, row.key) === asked);
  const rows = await readableAfter(context, query, { moment, after, count: query.limit + 1 }, isOwned);
  if (!rows) throw stale(context, start);
  return { rows, matched, shard: shards.all[start.shard] };
}

/** A page, by looking at each candidate in steps. All that it reads of the index is read before it first waits. */
async function findAmongAll(context: ReadContext, query: Query, asked?: Shard, cursor?: Cursor): Promise<Found> {
  const { state: { index, shards }, access, share, sender } = context;
  // Replaced rows are kept, but not what pointed at them.
  if (cursor && cursor.moment !== index.now) throw stale(context, cursor);
  const sole = shards.soleOwner(query.documents);
  const [first, owners] = [
    new FirstRows(query, query.limit + 1, cursor?.after, () => true),
    new Set<Shard | undefined>(),
  ];
  const isMatch = (row: Row): boolean =>
    query.matches(row) && (!asked || shards.owner(row.document, row.key) === asked);
  const links = (query.cites || query.cited) && new Map<Row, LinkedRow>();
  let [rows, matched] = [index.allCandidates(query), 0];
  const bytes = BYTES_PER_LISTED * rows.length;
  sender.count(bytes);
  try {
    if (links) {
      const linked = await linkRows(context, query, rows.filter(isMatch));
      if (!access.seesAll) await hideEdges(context, linked);
      await share.inSteps(
        linked,
        (some) => some.forEach((each) => hasWantedEdges(query, each) && links.set(each.row, each)),
      );
      rows = [...links.keys()];
    }
    await share.inSteps(rows, async (some) => {
      const found = access.seesAll ? some.filter(isMatch) : await readableRows(context, some.filter(isMatch));
      first.add(found);
      matched += found.length;
      if (!sole) { for (const { document, key } of found) owners.add(shards.owner(document, key)); }
    });
  } finally {
    sender.count(-bytes);
  }
  if (owners.size > 1) throw invalidSelection("asOf", null, "The matches are in several shards, so name one");
  return { rows: first.rows, matched, shard: asked ?? sole ?? [...owners][0] ?? shards.all[0], links };
}

function find(context: ReadContext, query: Query, asked?: Shard, cursor?: Cursor): Found | Promise<Found> {
  if (query.cites || query.cited) return findAmongAll(context, query, asked, cursor);
  if (cursor) return findNear(context, query, cursor, asked);
  const { state: { index, shards }, access } = context;
  const sole = shards.soleOwner(query.documents);
  if (query.order) {
    const shard = asked ?? sole ?? shards.all[0];
    const start = { moment: index.now, matched: 0, asOf: shard.log.latest, shard: shards.all.indexOf(shard) };
    return findNear(context, query, start, asked);
  }
  const matched = access.seesAll && sole && (asked ?? sole) === sole ? index.count(query) : undefined;
  if (matched === undefined) return findAmongAll(context, query, asked);
  // Under one condition every candidate is a match, but a walk through all the rows in search of a range meets others.
  const isRange = query.selection.fields?.some(({ values }) => !values);
  const first = new FirstRows(query, query.limit + 1, undefined, isRange ? query.matches : () => true);
  return { rows: first.search(index).rows, matched, shard: sole! };
}

function respond(
  messageId: string,
  query: Query,
  { descriptor }: Shard,
  asOf: number,
  rows: readonly Row[],
): SelectionResponseMessage {
  const records = rows.map((row) => toWire(row.document, row));
  const withPayloads = query.selection.projection === "document";
  return {
    schemaVersion: "cultnet.snapshot_response_raw.v1",
    messageId,
    matched: rows.length,
    asOf,
    next: null,
    headers: withPayloads ? null : records,
    documents: withPayloads ? records : null,
    edges: null,
    shardId: descriptor.shardId,
    shardEpoch: descriptor.epoch,
    shardLogSequence: asOf,
    orderBy: query.selection.orderBy,
  };
}

/** The encoded answer to a subscription, with all the rows that it begins with. */
export function wholePage(
  { state: { shards }, bounds }: ReadContext,
  messageId: string,
  query: Query,
  rows: readonly Row[] = [],
): Uint8Array {
  const shard = shards.soleOwner(query.documents) ?? shards.all[0];
  return bounds.encode(respond(messageId, query, shard, shard.log.latest, rows));
}

/**
 * The encoded page, as of the call. It holds fewer rows than the limit if they are too large for one answer. An ordered
 * one does not count the matches, which would cost a look at each, and gives its own size as `matched`.
 */
export async function selectPage(
  context: ReadContext,
  messageId: string,
  query: Query,
  asked?: Shard,
): Promise<Uint8Array> {
  const { state: { index, shards, cursors }, bounds } = context;
  const { selection, limit } = query;
  const cursor = cursors.read(selection);
  const access = cursor ? context.access.for(cursor.action) : context.access;
  const moment = cursor?.moment ?? index.now;
  const sequences = shards.all.map(({ log }) => log.latest);
  const { rows: found, matched, links, shard: owner } = await find({ ...context, access }, query, asked, cursor);
  const withPayloads = selection.projection === "document";
  const sized = withPayloads && found.map((record) => ({ document: record.document, key: record.key, record }));
  const rows = found.slice(0, sized ? Math.min(limit, bounds.countFitting(sized)) : limit);
  const shard = shards.all.indexOf(owner);
  const asOf = cursor?.asOf ?? sequences[shard];
  const next = { moment, after: rows.at(-1)!, matched, asOf, shard, action: access.action };
  return bounds.encode({
    ...respond(messageId, query, owner, asOf, rows),
    matched: query.order ? rows.length : matched,
    next: rows.length < found.length ? cursors.write(query, next) : null,
    edges: links ? wireEdges(rows.map((row) => links.get(row)!), withPayloads) : null,
  });
}

/** Answers a selection request. */
export function answerSelection(context: ReadContext, request: SelectionRequestMessage): Promise<Uint8Array> {
  const { state: { names, shards, index }, share } = context;
  const [query, asked] = [compileSelection(request.selection, names), shards.askedFor(request)];
  const answer = (): Promise<Uint8Array> => selectPage(context, request.messageId, query, asked);
  return index.prepare(query)?.then(() => share.step(answer)) ?? answer();
}
