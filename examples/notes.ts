import { c, CultNetPeerError, defineDocument, dial, openCache, serve } from "@cultwire/core";

// C#: class Note { [Key(0)] string Title; [Key(1)] List<string> Tags; }
const Note = defineDocument(
  "demo.note",
  c.slots("Note", { title: c.slot(0, c.string), tags: c.slot(1, c.list(c.string)) }),
);

await using cache = await openCache("notes.cc", { documents: [Note] });
await using server = await serve(cache, { canWrite: true, maxSnapshotBytes: 4096 });
await using client = await dial(server.urls[0]);

await client.put(Note, "n1", { title: "Hello", tags: ["first"] }); // resolves once it is on disk
console.log((await client.get(Note, "n1"))?.title); // Hello

await client.put(Note, "n2", { title: "x".repeat(5000), tags: [] }).catch((error) => {
  if (!(error instanceof CultNetPeerError)) throw error;
  console.log(error.response.code); // document_unservable
});
