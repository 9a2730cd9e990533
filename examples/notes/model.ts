// Generated from C# by `cultwire generate`. Do not edit it: change the C#, and generate it again.
// deno-fmt-ignore-file

import { c, type Codec } from "@cultwire/core/codec";
import { defineDocument, type DocumentType } from "@cultwire/core/client";

/** C#'s `Note`. */
export interface Note {
  title: string | null;
  votes: number;
}
export const Note: Codec<Note> = c.slots("Note", {
  title: c.slot(0, c.nullable(c.string)),
  votes: c.slot(1, c.int32, { default: 0 }),
});

/** The `[CultDocument]` of {@linkcode Note}. */
export const NoteDocument: DocumentType<Note> = defineDocument("demo.note", Note, {
  version: "demo.note.v1",
  csharp: {
    title: { type: "System.String" },
    votes: { type: "System.Int32" },
  },
});
