import { fileStore, memoryStore } from "../../../mod.ts";
import { temporaryFolder } from "../../support/files.ts";
import { storeContract } from "../../support/store_contract.ts";

storeContract("memory", () => Promise.resolve({ store: memoryStore(), [Symbol.dispose]() {} }));

storeContract("file", () => {
  const folder = temporaryFolder();
  return Promise.resolve({ ...folder, store: fileStore(folder.file()) });
});
