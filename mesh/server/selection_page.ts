/** One page of a selection. Every page of one selection shows the records as they were at its first. */

import {
  MAX_PAGE,
  type SelectionRequestMessage,
  type SelectionResponseMessage,
} from "../../contracts/messages/selection.ts";
import { cursorStale } from "../../error/refusals.ts";
import { Refused } from "../../error/refused.ts";
import type { Cursor } from "./selection_cursor.ts";
import { hasWantedEdges, hideEdges, type LinkedRow, linkRows, wireEdges } from "./selection_edges.ts";
import { countRows, listOf } from "./selection_index.ts";
import { compileSelection, invalidSelection, type Query } from "./selection_query.ts";
import { firstWhere, type Row, type RowList } from "./selection_row.ts";
import type { ReadContext } from "./reads.ts";
import type { Shard } from "./shards.ts";
import { toWire } from "../wire_documents.ts";

/** Lists that hold some rows, among others that `isMatch` fails. */
interface Source {
  readonly lists: readonly RowList[];
  readonly isMatch: (row: Row) => boolean;
}

/** A page, with one more row if there is another page. */
interface Found {
  readonly rows: Row[];
  readonly matched: number;
  readonly shard: Shard;
  readonly links?: ReadonlyMap<Row, LinkedRow>;
}

/** The first `count` matches after an order. Each list is read only until it has nothing better to offer. */
function firstRows({ lists, isMatch }: Source, descending: boolean, after: number | undefined, count: number): Row[] {
  const step = descending ? -1 : 1;
  let best: Row[] = [];
  let worstKept = Infinity;
  const trim = (): void => {
    best = best.sort((a, b) => step * (a.order - b.order)).slice(0, count);
    if (best.length === count) worstKept = step * best[count - 1].order;
  };
  const start = after ?? -step * Infinity;
  for (const { rows } of lists) {
    let at = descending
      ? firstWhere(rows, (row) => row.order >= start) - 1
      : firstWhere(rows, (row) => row.order > start);
    for (let taken = 0; taken < count && at >= 0 && at < rows.length && step * rows[at].order < worstKept; at += step) {
      if (!isMatch(rows[at])) continue;
      best.push(rows[at]);
      taken++;
    }
    if (best.length >= 2 * count) trim();
  }
  trim();
  return best;
}

function limitOf({ selection }: Query): number {
  return Math.min(Math.max(selection.limit ?? MAX_PAGE, 1), MAX_PAGE);
}

function pageOf(source: Source, query: Query, after: number | undefined): Row[] {
  return firstRows(source, query.selection.descending, after, limitOf(query) + 1);
}

function stale({ state }: ReadContext, { asOf, shard }: Cursor): Refused {
  const details = { asOf: BigInt(asOf), current: BigInt(state.shards.all[shard].log.latest) };
  return new Refused("The cursor is too old: start the selection again", cursorStale(details));
}

/** The first page without looking at each match, if the index can count them. */
function findInIndex(
  { state: { index, shards }, access }: ReadContext,
  query: Query,
  asked?: Shard,
): Found | undefined {
  const shard = shards.soleOwner(query.documents);
  if (!access.seesAll || !shard || (asked ?? shard) !== shard) return undefined;
  const { lists, isExact } = index.candidates(query);
  const isMatch = (row: Row): boolean => row.isLive && (isExact || query.matches(row));
  const matched = isExact ? countRows(lists) : lists.reduce((sum, { rows }) => sum + rows.filter(isMatch).length, 0);
  return { rows: pageOf({ lists, isMatch }, query, undefined), matched, shard };
}

/** A later page. The cursor has counted the matches, so only those near it are looked at. */
async function findAfter(context: ReadContext, query: Query, cursor: Cursor, asked?: Shard): Promise<Found> {
  const { state: { index, shards }, access } = context;
  const { moment, matched } = cursor;
  const isMatch = (row: Row): boolean =>
    row.isLive && row.order <= moment && query.matches(row) &&
    (!asked || shards.owner(row.document, row.key) === asked);
  const rows: Row[] = [];
  for (let after = cursor.after; rows.length <= limitOf(query);) {
    const replaced = index.replacedSince(moment);
    if (!replaced) throw stale(context, cursor);
    // A list may not have swept out its replaced rows yet, so these are given again as copies.
    const revived = listOf(replaced.filter(query.matches).map((row) => ({ ...row, isLive: true })));
    const next = pageOf({ lists: [...index.listsToPage(query, matched), revived], isMatch }, query, after);
    rows.push(...access.seesAll ? next : await access.filter(next));
    if (next.length <= limitOf(query)) break;
    after = next.at(-1)!.order;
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
  const page = pageOf({ lists: [listOf(rows)], isMatch: () => true }, query, cursor?.after);
  return { rows: page, matched: rows.length, shard, links };
}

function find(context: ReadContext, query: Query, asked?: Shard, cursor?: Cursor): Found | Promise<Found> {
  if (query.cites || query.cited) return findAmongAll(context, query, asked, cursor);
  if (cursor) return findAfter(context, query, cursor, asked);
  return findInIndex(context, query, asked) ?? findAmongAll(context, query, asked);
}

function respond(
  messageId: string,
  query: Query,
  { descriptor }: Shard,
  asOf: number,
  rows: readonly Row[],
): SelectionResponseMessage {
  const records = rows.map(({ document, record }) => toWire(document, record));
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
  const { selection } = query;
  const cursor = cursors.read(selection);
  const access = cursor ? context.access.for(cursor.action) : context.access;
  const moment = cursor?.moment ?? index.now;
  const sequences = shards.all.map(({ log }) => log.latest);
  const { rows: found, matched, links, shard: owner } = await find({ ...context, access }, query, asked, cursor);
  const limit = limitOf(query);
  const withPayloads = selection.projection === "document";
  const rows = found.slice(0, withPayloads ? Math.min(limit, bounds.countFitting(found)) : limit);
  const shard = shards.all.indexOf(owner);
  const asOf = cursor?.asOf ?? sequences[shard];
  const next = { moment, after: rows.at(-1)?.order ?? 0, matched, asOf, shard, action: access.action };
  return bounds.encode({
    ...respond(messageId, query, owner, asOf, rows),
    matched,
    next: rows.length < found.length ? cursors.write(selection, next) : null,
    edges: links ? rows.flatMap((row) => wireEdges(links.get(row)!, withPayloads)) : null,
  });
}

/** Answers a selection request. */
export function answerSelection(context: ReadContext, request: SelectionRequestMessage): Promise<Uint8Array> {
  const { names, shards } = context.state;
  return selectPage(context, request.messageId, compileSelection(request.selection, names), shards.askedFor(request));
}
