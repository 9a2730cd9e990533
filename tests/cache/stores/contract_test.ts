import { directoryStore, fileStore, memoryStore } from "../../../cache/mod.ts";
import { sqliteStore } from "../../../cache/stores/sqlite.ts";
import { temporaryFolder } from "../../support/files.ts";
import { storeContract } from "../../support/store_contract.ts";

storeContract("memory", () => Promise.resolve({ store: memoryStore(), [Symbol.dispose]() {} }));

for (const [kind, storeAt] of Object.entries({ file: fileStore, directory: directoryStore, sqlite: sqliteStore })) {
  storeContract(kind, () => {
    const folder = temporaryFolder();
    return Promise.resolve({ ...folder, store: storeAt(folder.file()) });
  });
}
