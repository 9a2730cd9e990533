// The first login under a name chooses its password.
import { randomUUID, scrypt, timingSafeEqual } from "node:crypto";
import { promisify } from "node:util";
import { type Cache, Refused } from "@cultwire/core";
import { AccountDocument, PlayerDocument } from "./model.ts";

const hashOf = promisify<string, string, number, Uint8Array>(scrypt);

/** Checks a token of the form `name:password`, and gives the name. */
export async function logIn(cache: Cache, token = ""): Promise<string> {
  const [, name, password] = /^([a-z0-9]{1,12}):(.+)$/.exec(token) ?? [];
  if (!name) throw new Refused("Give a password, and a name of up to 12 small letters and digits");
  const key = `account/${name}`, salt = cache.get(AccountDocument, key)?.salt ?? randomUUID();
  const hash = await hashOf(password, salt, 32);
  const account = await cache.batch((batch) => {
    const known = batch.get(AccountDocument, key);
    if (known) return known;
    batch.put(PlayerDocument, name, { gold: 100, gems: 5, price: 0 });
    return batch.update(AccountDocument, key, () => ({ salt, hash: hash.toHex() }));
  });
  if (!timingSafeEqual(hash, Uint8Array.fromHex(account.hash))) throw new Refused("That is not the password");
  return name;
}
