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
import { FirstRows } from "./selection_first_rows.ts";

/** A page, with one more row if there is another page. */
interface Found {
  readonly rows: Row[];
  readonly matched: number;
  readonly shard: Shard;
  readonly links?: ReadonlyMap<Row, LinkedRow>;
}

function stale({ state }: ReadContext, { asOf, shard }: Cursor): Refused {
  const details = { asOf: BigInt(asOf), current: BigInt(state.shards.all[shard].log.latest) };
  return new Refused("The cursor is too old: start the selection again", cursorStale(details));
}

/** A later page. The cursor has counted the matches, so only those near it are looked at. */
async function findAfter(context: ReadContext, query: Query, cursor: Cursor, asked?: Shard): Promise<Found> {
  const { state: { index, shards }, access } = context;
  const { moment, matched } = cursor;
  const isMatch = (row: Row): boolean =>
    row.order <= moment && query.matches(row) &&
    (!asked || shards.owner(row.document, row.key) === asked);
  const rows: Row[] = [];
  for (let after = cursor.after; rows.length <= query.limit;) {
    const replaced = index.replacedSince(moment);
    if (!replaced) throw stale(context, cursor);
    const next = new FirstRows(query, after, isMatch).add(replaced).search(index).rows;
    rows.push(...access.seesAll ? next : await access.filter(next));
    if (next.length <= query.limit) break;
    after = next.at(-1)!;
  }
  return { rows, matched, shard: shards.all[cursor.shard] };
}

/** A page, by looking at each match. All that it reads of the index is read before any hook is awaited. */
async function findAmongAll(context: ReadContext, query: Query, asked?: Shard, cursor?: Cursor): Promise<Found> {
  const { state: { index, shards }, access } = context;
  // Replaced rows are kept, but not what pointed at them.
  if (cursor && cursor.moment !== index.now) throw stale(context, cursor);
  const sole = shards.soleOwner(query.documents);
  let rows = index.matching(query);
  if (asked) rows = rows.filter(({ document, key }) => shards.owner(document, key) === asked);
  let linked = (query.cites || query.cited) && linkRows(index, query, rows);
  if (!access.seesAll) {
    rows = await access.filter(rows);
    const readable = new Set(rows);
    linked &&= linked.filter(({ row }) => readable.has(row));
    if (linked) await hideEdges(access, linked);
  }
  const links = linked && new Map(linked.filter((each) => hasWantedEdges(query, each)).map((each) => [each.row, each]));
  if (links) rows = [...links.keys()];
  const owners = new Set(sole ? [] : rows.map(({ document, key }) => shards.owner(document, key)));
  if (owners.size > 1) throw invalidSelection("asOf", null, "The matches are in several shards, so name one");
  const shard = asked ?? sole ?? [...owners][0] ?? shards.all[0];
  const page = new FirstRows(query, cursor?.after).add(rows).rows;
  return { rows: page, matched: rows.length, shard, links };
}

function find(context: ReadContext, query: Query, asked?: Shard, cursor?: Cursor): Found | Promise<Found> {
  if (query.cites || query.cited) return findAmongAll(context, query, asked, cursor);
  if (cursor) return findAfter(context, query, cursor, asked);
  const { state: { index, shards }, access } = context;
  const shard = shards.soleOwner(query.documents);
  if (!access.seesAll || !shard || (asked ?? shard) !== shard) return findAmongAll(context, query, asked);
  return { rows: new FirstRows(query).search(index).rows, matched: index.count(query), shard };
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
    matched: 0,
    asOf,
    next: null,
    headers: withPayloads ? null : records,
    documents: withPayloads ? records : null,
    edges: null,
    shardId: descriptor.shardId,
    shardEpoch: descriptor.epoch,
    shardLogSequence: asOf,
  };
}

/** The encoded answer to a subscription that wants no snapshot. */
export function emptyPage({ state: { shards }, bounds }: ReadContext, messageId: string, query: Query): Uint8Array {
  const shard = shards.soleOwner(query.documents) ?? shards.all[0];
  return bounds.encode(respond(messageId, query, shard, shard.log.latest, []));
}

/** The encoded page. It holds fewer rows than the limit if they are too large for one answer. */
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
    matched,
    next: rows.length < found.length ? cursors.write(selection, next) : null,
    edges: links ? wireEdges(rows.map((row) => links.get(row)!), withPayloads) : null,
  });
}

/** Answers a selection request. */
export function answerSelection(context: ReadContext, request: SelectionRequestMessage): Promise<Uint8Array> {
  const { names, shards } = context.state;
  return selectPage(context, request.messageId, compileSelection(request.selection, names), shards.askedFor(request));
}
