/** The references that a selection follows. */

import { quoted } from "../../internal/printable.ts";
import type { SelectionEdge } from "../../contracts/messages/selection.ts";
import { referenceOutsideTarget } from "../../error/refusals.ts";
import type { RecordName } from "./read_access.ts";
import { Refused } from "../../error/refused.ts";
import { isTarget } from "./selection_index.ts";
import type { Query } from "./selection_query.ts";
import type { Role } from "../../cache/columns.ts";
import { compareCodePoints } from "../../cache/index_values.ts";
import type { Row } from "../../cache/row.ts";
import { judge } from "./peer_copy.ts";
import type { ReadContext } from "./reads.ts";

/** A reference between two records that both exist. */
export interface Edge {
  readonly from: Row;
  readonly role: Role;
  readonly to: RecordName;
}

/** A row with the references that the selection asks about. */
export interface LinkedRow {
  readonly row: Row;
  outgoing: Edge[];
  incoming: Edge[];
}

/** Up to so many rows are linked at once, from the index. More take several steps, during which that may change. */
const LINKED_AT_ONCE = 1024;

type CitersOf = (role: Role, key: string) => readonly Row[];

/** Who points at each key in some roles now, worked out in steps from a copy of the rows. */
async function citersNow({ state: { stored }, share }: ReadContext, roles: readonly Role[]): Promise<CitersOf> {
  const copies = roles.map((role) => ({ role, rows: stored.index(role.document).sorted().slice() }));
  const citers = new Map(roles.map((role) => [role, new Map<string, Row[]>()]));
  for (const { role, rows } of copies) {
    await share.inSteps(rows, (some) => {
      for (const row of some) for (const key of row.targetsIn(role)) citers.get(role)!.getOrInsert(key, []).push(row);
    });
  }
  return (role, key) => citers.get(role)!.get(key) ?? [];
}

/**
 * Finds the edges of each row, as they are at the call. It refuses if a role that is asked about points outside its
 * targets anywhere.
 */
export async function linkRows(
  context: ReadContext,
  { cites, cited, conditions }: Query,
  rows: readonly Row[],
): Promise<LinkedRow[]> {
  const { state: { index, stored }, share } = context;
  const citing = cites?.roles.filter(({ document }) => conditions.has(document)) ?? [];
  const stray = [...citing, ...cited?.roles ?? []].find((role) => index.hasStray(role));
  if (stray) {
    const text = `A reference of ${stray.document.name} in the role ${
      quoted(stray.alias)
    } names a record outside its targets`;
    throw new Refused(text, referenceOutsideTarget());
  }
  const targets = cites?.targets.filter((document) => index.stored.find(document, cites.key))
    .map((document) => ({ document, key: cites.key })) ?? [];
  const link = (row: Row, citersOf: CitersOf): LinkedRow => ({
    row,
    outgoing: citing.filter((role) => role.document === row.document).flatMap((role) =>
      targets.filter(({ document, key }) => isTarget(document, role) && row.targetsIn(role).includes(key))
        .map((to) => ({ from: row, role, to }))
    ),
    incoming:
      cited?.roles.filter((role) => isTarget(row.document, role)).flatMap((role) =>
        citersOf(role, row.key).map((from) => ({ from, role, to: row }))
      ) ?? [],
  });
  const inIndex: CitersOf = (role, key) => stored.index(role.document).postings(role, true).get(key);
  if (rows.length <= LINKED_AT_ONCE) return rows.map((row) => link(row, inIndex));
  const [linked, citersOf] = [[] as LinkedRow[], await citersNow(context, cited?.roles ?? [])];
  await share.inSteps(rows, (some) => some.forEach((row) => linked.push(link(row, citersOf))));
  return linked;
}

/** Drops the edges whose far end a peer may not read, so that they neither show nor count. */
export async function hideEdges(context: ReadContext, linked: readonly LinkedRow[]): Promise<void> {
  const [farEnds, readable] = [new Set<RecordName>(), new Set<RecordName>()];
  await context.share.inSteps(linked, (some) => {
    for (const { outgoing, incoming } of some) {
      for (const { to } of outgoing) farEnds.add(to);
      for (const { from } of incoming) farEnds.add(from);
    }
  });
  await judge(context, [...farEnds], (end) => end, (end, mayRead) => mayRead && readable.add(end));
  await context.share.inSteps(linked, (some) => {
    for (const each of some) {
      each.outgoing = each.outgoing.filter(({ to }) => readable.has(to));
      each.incoming = each.incoming.filter(({ from }) => readable.has(from));
    }
  });
}

/** Whether a row's edges are what the selection asks for. */
export function hasWantedEdges({ cites, cited }: Query, { outgoing, incoming }: LinkedRow): boolean {
  return (!cites || outgoing.length > 0) && (!cited || incoming.length > 0 === cited.exists);
}

function compareNames(a: RecordName, b: RecordName): number {
  return compareCodePoints(a.document.schemaId, b.document.schemaId) || compareCodePoints(a.key, b.key);
}

/** The edges of a page's rows, as it lists them. */
export function wireEdges(linked: readonly LinkedRow[], withPayloads: boolean): SelectionEdge[] {
  const values = new Map<Row, Record<string, Map<string, unknown>>>();
  function payloadOf({ from, role: { member, encodeEntry }, to }: Edge): Uint8Array | null {
    if (!withPayloads || !encodeEntry) return null;
    const value = values.getOrInsertComputed(from, () => from.document.codec.decode(from.payload).value as never);
    return encodeEntry(value[member].get(to.key));
  }
  return linked.flatMap(({ outgoing, incoming }) =>
    [...outgoing, ...incoming].sort((a, b) =>
      compareNames(a.from, b.from) || compareCodePoints(a.role.alias, b.role.alias) || compareNames(a.to, b.to)
    )
  ).map((edge) => {
    const [from, to] = [edge.from, edge.to].map(({ document, key }) => ({
      schemaId: document.schemaId,
      recordKey: key,
    }));
    const payload = payloadOf(edge);
    return { from, role: edge.role.alias, to, payloadEncoding: payload && "messagepack", payload };
  });
}
