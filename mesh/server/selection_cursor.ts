/** Cursors, which hold all of their own state and are signed, so that a server keeps nothing for one. */

import { Buffer } from "node:buffer";
import { nodeCrypto } from "../../internal/sha256.ts";
import { type Selection, SelectionCodec } from "../../contracts/messages/selection.ts";
import { cursorInvalid } from "../../error/refusals.ts";
import type { ReadAccess } from "./read_access.ts";
import { Refused } from "../../error/refused.ts";
import type { Place } from "../../cache/row.ts";
import type { Query } from "./selection_query.ts";

/** Where a page ended, and what its first page saw. */
export interface Cursor {
  /** The index's `now` at the first page. */
  readonly moment: number;
  /** The last row that has been given. */
  readonly after: Place;
  readonly matched: number;
  readonly asOf: number;
  /** The shard's place in the server's list. */
  readonly shard: number;
  /** What the first page was authorised as. The rest of a subscription's snapshot is asked for like any selection. */
  readonly action: ReadAccess["action"];
}

/** Makes and reads one server's cursors. */
export class Cursors {
  readonly #secret = crypto.randomUUID();

  /** The text of a cursor into a selection. */
  write({ selection, order: column }: Query, cursor: Cursor): string {
    const { order, schemaId, key } = cursor.after;
    const cells = column && { [column.position]: cursor.after.cells[column.position] };
    const body = Buffer.from(JSON.stringify({ ...cursor, after: { order, schemaId, key, cells } })).toString(
      "base64url",
    );
    return `${body}.${this.#digest(selection, body)}`;
  }

  /** The selection's cursor, if it has one. It refuses one that another selection or server was given. */
  read(selection: Selection): Cursor | undefined {
    if (selection.cursor === null) return undefined;
    const [body, digest, extra] = selection.cursor.split(".", 3);
    if (extra !== undefined || digest !== this.#digest(selection, body)) {
      throw new Refused("The cursor is not one that this server gave for this selection", cursorInvalid());
    }
    return JSON.parse(Buffer.from(body, "base64url").toString());
  }

  #digest(selection: Selection, body: string): string {
    const asked = SelectionCodec.encode({ ...selection, cursor: null, limit: null });
    return nodeCrypto().createHmac("sha256", this.#secret).update(asked).update(body).digest("base64url");
  }
}
