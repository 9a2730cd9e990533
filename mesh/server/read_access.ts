import type { AnyDocument } from "../../cache/document.ts";
import { Refused } from "../../error/refused.ts";
import { quoted } from "../../internal/printable.ts";
import type { Peer } from "../peer.ts";
import type { ServeOptions } from "./options.ts";

/** Names a record. */
export interface RecordName {
  readonly document: AnyDocument;
  readonly key: string;
}

/** Hooks are asked this many at a time, so that a slow one is neither waited for singly nor flooded. */
const HOOKS_AT_ONCE = 64;

/** The refusal of a read. It names only what was asked for, and is the same whether or not the record exists. */
export function notAllowed(document: AnyDocument, key: string): Refused {
  return new Refused(`Not authorised to read ${document.name} ${quoted(key)}`, "read_not_authorized");
}

/** What one peer may read. */
export class ReadAccess {
  /** Whether no hook need be asked. */
  readonly seesAll: boolean;

  constructor(readonly canRead: ServeOptions["canRead"], readonly peer: Peer, readonly action: "read" | "subscribe") {
    this.seesAll = (canRead ?? true) === true;
  }

  /** The same peer's access for an action. */
  for(action: ReadAccess["action"]): ReadAccess {
    return new ReadAccess(this.canRead, this.peer, action);
  }

  /** Whether each record may be read. */
  async verdicts(records: readonly RecordName[]): Promise<boolean[]> {
    const { canRead, peer, action } = this;
    if (typeof canRead !== "function") return records.map(() => this.seesAll);
    const verdicts: boolean[] = [];
    for (let start = 0; start < records.length; start += HOOKS_AT_ONCE) {
      const asked = records.slice(start, start + HOOKS_AT_ONCE)
        .map(({ document, key }) => Promise.try(canRead, { peer, action, document, key }));
      for (const verdict of await Promise.all(asked)) verdicts.push(verdict === true);
    }
    return verdicts;
  }

  /** The records that may be read. */
  async filter<T extends RecordName>(records: readonly T[]): Promise<T[]> {
    const verdicts = await this.verdicts(records);
    return records.filter((_, index) => verdicts[index]);
  }
}
