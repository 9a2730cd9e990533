/** The references that a selection follows. */

import { quoted } from "../../internal/printable.ts";
import type { SelectionEdge } from "../../contracts/messages/selection.ts";
import { referenceOutsideTarget } from "../../error/refusals.ts";
import type { ReadAccess, RecordName } from "./read_access.ts";
import { Refused } from "../../error/refused.ts";
import { isTarget, liveRows, type SelectionIndex } from "./selection_index.ts";
import type { HeldRole, Query } from "./selection_query.ts";
import { compareCodePoints, type Row } from "./selection_row.ts";

/** A reference between two records that both exist. */
export interface Edge {
  readonly from: RecordName;
  readonly role: string;
  readonly to: RecordName;
  readonly payload: Uint8Array | undefined;
}

/** A row with the references that the selection asks about. */
export interface LinkedRow {
  readonly row: Row;
  outgoing: Edge[];
  incoming: Edge[];
}

function edgesBetween(from: Row, { position, role }: HeldRole, to: RecordName): Edge[] {
  const held = from.references[position]?.find(({ key }) => key === to.key);
  return held ? [{ from, role, to, payload: held.payload }] : [];
}

/** Finds the edges of each row. It refuses if a role that is asked about points outside its targets anywhere. */
export function linkRows(
  index: SelectionIndex,
  { cites, cited, conditions }: Query,
  rows: readonly Row[],
): LinkedRow[] {
  const citing = cites?.roles.filter(({ document }) => conditions.has(document)) ?? [];
  for (const { document, position, role } of [...citing, ...cited?.roles ?? []]) {
    if (index.table(document).strays[position].size === 0) continue;
    const text = `A reference of ${document.name} in the role ${quoted(role)} names a record outside its targets`;
    throw new Refused(text, referenceOutsideTarget());
  }
  const targets = cites?.targets.filter((document) => index.has(document, cites.key)) ?? [];
  return rows.map((row) => ({
    row,
    outgoing: citing.filter(({ document }) => document === row.document).flatMap((role) =>
      targets.filter((document) => isTarget(document, role.targets))
        .flatMap((document) => edgesBetween(row, role, { document, key: cites!.key }))
    ),
    incoming:
      cited?.roles.filter(({ targets }) => isTarget(row.document, targets)).flatMap((role) =>
        liveRows(index.table(role.document).byTarget[role.position].listsOf([row.key]))
          .flatMap((from) => edgesBetween(from, role, row))
      ) ?? [],
  }));
}

/** Drops the edges whose far end a peer may not read, so that they neither show nor count. */
export async function hideEdges(access: ReadAccess, linked: readonly LinkedRow[]): Promise<void> {
  const farEnds = linked.flatMap(({ outgoing, incoming }) => [
    ...outgoing.map(({ to }) => to),
    ...incoming.map(({ from }) => from),
  ]);
  const readable = new Set(await access.filter([...new Set(farEnds)]));
  for (const each of linked) {
    each.outgoing = each.outgoing.filter(({ to }) => readable.has(to));
    each.incoming = each.incoming.filter(({ from }) => readable.has(from));
  }
}

/** Whether a row's edges are what the selection asks for. */
export function hasWantedEdges({ cites, cited }: Query, { outgoing, incoming }: LinkedRow): boolean {
  return (!cites || outgoing.length > 0) && (!cited || incoming.length > 0 === cited.exists);
}

function compareNames(a: RecordName, b: RecordName): number {
  return compareCodePoints(a.document.schemaId, b.document.schemaId) || compareCodePoints(a.key, b.key);
}

/** One row's edges as a page lists them. */
export function wireEdges({ outgoing, incoming }: LinkedRow, withPayloads: boolean): SelectionEdge[] {
  return [...outgoing, ...incoming]
    .sort((a, b) => compareNames(a.from, b.from) || compareCodePoints(a.role, b.role) || compareNames(a.to, b.to))
    .map(({ from, role, to, payload }) => ({
      from: { schemaId: from.document.schemaId, recordKey: from.key },
      role,
      to: { schemaId: to.document.schemaId, recordKey: to.key },
      payloadEncoding: withPayloads && payload ? "messagepack" : null,
      payload: withPayloads && payload || null,
    }));
}
