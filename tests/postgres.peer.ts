import { after, before } from "node:test";
import { postgresStore } from "../cache/postgres.ts";
import { type PostgresServer, startPostgres } from "./support/postgres_server.ts";
import { storeContract } from "./support/store_contract.ts";

let database: PostgresServer;
before(async () => void (database = await startPostgres()), { timeout: 60_000 });
after(() => database?.[Symbol.asyncDispose]());

storeContract("postgres", () => {
  const store = postgresStore(database.url, { schema: crypto.randomUUID() });
  return Promise.resolve({ store, [Symbol.dispose]() {} });
});
