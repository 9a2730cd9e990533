import { dial, openCache, serve } from "@cultwire/core";
import { NoteDocument } from "./model.ts";

await using cache = await openCache("notes.cc", { documents: [NoteDocument] }); // C# opens this file too
await using server = await serve(cache, { canWrite: ({ key }) => key !== "rules" });
await using client = await dial(server.urls[0]);

await client.put(NoteDocument, "n1", { title: "Hello", votes: 1 }); // resolves once it is on disk
console.log((await client.get(NoteDocument, "n1"))?.title); // Hello
console.log(await client.delete(NoteDocument, "rules").catch((error) => error.code)); // write_not_authorized
