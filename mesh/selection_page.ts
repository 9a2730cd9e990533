/** One page of a selection. Every page of one selection shows the records as they were at its first. */

import type { SelectionRequestMessage, SelectionResponseMessage } from "../contracts/selection.ts";
import { cursorStale } from "../error/refusals.ts";
import { Refused } from "./refused.ts";
import type { Cursor } from "./selection_cursor.ts";
import { hasWantedEdges, hideEdges, type LinkedRow, linkRows, wireEdges } from "./selection_edges.ts";
import { countRows, listOf } from "./selection_index.ts";
import { compileSelection, invalidSelection, type Query } from "./selection_query.ts";
import { firstWhere, type Row, type RowList } from "./selection_row.ts";
import type { ReadContext } from "./server_reads.ts";
import type { Shard } from "./shards.ts";
import { toWire } from "./wire_documents.ts";

const MAX_PAGE = 200;

/** The matches of a selection. The lists may also hold rows that `isMatch` fails. */
interface Matches {
  readonly lists: readonly RowList[];
  readonly isMatch: (row: Row) => boolean;
  readonly count: number;
  readonly shard: Shard;
  readonly links?: ReadonlyMap<Row, LinkedRow>;
}

/** The first `count` matches after an order. Each list is read only until it has nothing better to offer. */
function firstRows({ lists, isMatch }: Matches, descending: boolean, after: number | undefined, count: number): Row[] {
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

/** The rows that a cursor's first page saw and that have since been replaced. */
function replacedSince({ state }: ReadContext, query: Query, { moment, asOf, shard }: Cursor): Row[] {
  const replaced = state.index.replacedSince(moment);
  // Old rows are kept, but not what pointed at them.
  if (replaced && (moment === state.index.now || !(query.cites || query.cited))) return replaced.filter(query.matches);
  const current = state.shards.all[shard].log.latest;
  const details = { asOf: BigInt(asOf), current: BigInt(current) };
  throw new Refused("The cursor is too old: start the selection again", cursorStale(details));
}

/** All that it reads of the index is read before any hook is awaited. */
async function findMatches(context: ReadContext, query: Query, asked?: Shard, cursor?: Cursor): Promise<Matches> {
  const { state: { index, shards }, access } = context;
  const moment = cursor?.moment ?? index.now;
  const replaced = cursor ? replacedSince(context, query, cursor) : [];
  const sole = shards.soleOwner(query.documents);
  const followsReferences = query.cites || query.cited;
  let rows = [...index.matching(query).filter(({ order }) => order <= moment), ...replaced];
  if (asked) rows = rows.filter(({ document, key }) => shards.owner(document, key) === asked);
  let linked = followsReferences && linkRows(index, query, rows);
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
  return { lists: [listOf(rows)], isMatch: () => true, count: rows.length, shard, links };
}

/** The matches without looking at each, if the index holds exactly them or a cursor has counted them already. */
function indexedMatches(context: ReadContext, query: Query, asked?: Shard, cursor?: Cursor): Matches | undefined {
  const { state: { index, shards }, access } = context;
  const shard = shards.soleOwner(query.documents);
  if (!access.seesAll || query.cites || query.cited || !shard || (asked ?? shard) !== shard) return undefined;
  const { lists, isExact } = index.candidates(query);
  const isMatch = (row: Row): boolean => row.isLive && (isExact || query.matches(row));
  if (!cursor) {
    const count = isExact ? countRows(lists) : lists.reduce((sum, { rows }) => sum + rows.filter(isMatch).length, 0);
    return { lists, isMatch, count, shard };
  }
  // A list may not have swept out its replaced rows yet, so these are given again as copies.
  const revived = listOf(replacedSince(context, query, cursor).map((row) => ({ ...row, isLive: true })));
  return {
    lists: [...lists, revived],
    isMatch: (row) => row.order <= cursor.moment && isMatch(row),
    count: cursor.matched,
    shard,
  };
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
  const moment = cursor?.moment ?? index.now;
  const sequences = shards.all.map(({ log }) => log.latest);
  const matches = indexedMatches(context, query, asked, cursor) ?? await findMatches(context, query, asked, cursor);
  const limit = Math.min(Math.max(selection.limit ?? MAX_PAGE, 1), MAX_PAGE);
  const found = firstRows(matches, selection.descending, cursor?.after, limit + 1);
  const withPayloads = selection.projection === "document";
  const rows = found.slice(0, withPayloads ? Math.min(limit, bounds.countFitting(found)) : limit);
  const { count: matched, links } = matches;
  const shard = shards.all.indexOf(matches.shard);
  const asOf = cursor?.asOf ?? sequences[shard];
  const after = rows.at(-1)?.order ?? 0;
  return bounds.encode({
    ...respond(messageId, query, matches.shard, asOf, rows),
    matched,
    next: rows.length < found.length ? cursors.write(selection, { moment, after, matched, asOf, shard }) : null,
    edges: links ? rows.flatMap((row) => wireEdges(links.get(row)!, withPayloads)) : null,
  });
}

/** Answers a selection request. */
export function answerSelection(context: ReadContext, request: SelectionRequestMessage): Promise<Uint8Array> {
  const { names, shards } = context.state;
  return selectPage(context, request.messageId, compileSelection(request.selection, names), shards.askedFor(request));
}
