/** One document as an older and a newer build declare it. */

import { c, defineDocument } from "../../mod.ts";

const Mark = c.slots("Mark", { text: c.slot(0, c.string) });
const NewerMark = c.slots("Mark", { ...Mark.members, weight: c.slot(1, c.int32, { default: 0 }) });
const title = c.slot(0, c.string);

/** The note as the older build knows it. */
export const Note = defineDocument(
  "demo.note",
  c.slots("Note", { title, marks: c.slot(1, c.list(c.union("Marks", { plain: c.arm(0, Mark) }))) }),
);

/** The note with one more slot inside an arm, and one more arm. */
export const NewerNote = defineDocument(
  "demo.note",
  c.slots("Note", {
    title,
    marks: c.slot(1, c.list(c.union("Marks", { plain: c.arm(0, NewerMark), star: c.arm(7) }))),
  }),
);

/** A second type. */
export const Counter = defineDocument("demo.counter", c.slots("Counter", { count: c.slot(0, c.int32) }));

/** A note that both builds read whole. */
export const note = (title: string) => ({ title, marks: [] });

/** A note with a slot that the older build lacks. */
export const weighted = { title: "newer", marks: [{ kind: "plain" as const, text: "t", weight: 5 }] };

/** The same note as the older build reads it. */
export const unweighted = { title: "newer", marks: [{ kind: "plain" as const, text: "t" }] };

/** A note with an arm that the older build lacks. */
export const starred = { title: "newer", marks: [{ kind: "star" as const }] };
