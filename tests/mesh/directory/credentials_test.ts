import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createDecipheriv, createHash, createHmac } from "node:crypto";
import { test } from "node:test";
import * as fc from "fast-check";
import { CredentialCipher, type CultNetMessage, type MessageService, SessionTokens } from "../../../mod.ts";
import { startMesh } from "../../support/mesh.ts";

const KEY = "gamecult-dev-connection-key";
const cipher = new CredentialCipher(KEY);
const tokens = new SessionTokens("session-secret");
const userId = "00112233-4455-6677-8899-aabbccddeeff";
const sha256 = (text: string) => createHash("sha256").update(text).digest();
const bytesOf = (text: string) => Buffer.from(text, "base64url");

/** A token signed without our code. */
function signed(payload: string) {
  const signature = createHmac("sha256", sha256("session-secret")).update(payload).digest("base64url");
  return `${Buffer.from(payload).toString("base64url")}.${signature}`;
}

const hello = {
  schemaVersion: "cultnet.verify.v0",
  nonce: "MTIzNDU2Nzg5MDEy",
  session: "HJhWF51kuz2GnO-iw8wKWtJ4FATk",
} as const;

test("a field with its tag first opens", async () => {
  assert.deepEqual(await cipher.open(hello), { schemaVersion: "cultnet.verify.v0", session: "hello" });
});

test("every field is sealed with its tag first, under a fresh nonce", async () => {
  const open = {
    schemaVersion: "cultnet.register.v0",
    email: "a@b.example",
    password: "pä55 😀",
    name: "\ufeffA",
  } as const;
  const sealed = await cipher.seal(open);
  for (const field of ["email", "password", "name"] as const) {
    const bytes = bytesOf(sealed[field]);
    const decipher = createDecipheriv("aes-256-gcm", sha256(KEY), bytesOf(sealed.nonce));
    decipher.setAuthTag(bytes.subarray(0, 16));
    assert.equal(Buffer.concat([decipher.update(bytes.subarray(16)), decipher.final()]).toString(), open[field]);
  }
  assert.deepEqual(await cipher.open(sealed), open);
  assert.notEqual((await cipher.seal(open)).nonce, sealed.nonce);
});

test("credentials that are changed, malformed or under another key are refused", async () => {
  await assert.rejects(new CredentialCipher("other").open(hello), { code: "undecryptable" });
  for (
    const change of [{ nonce: "MTIzNDU2Nzg5MDEz" }, { nonce: "MTIz" }, { session: "AAAA" }, {
      session: `${hello.session}!`,
    }]
  ) {
    await assert.rejects(cipher.open({ ...hello, ...change }), { name: "CredentialError", code: "undecryptable" });
  }
  await assert.rejects(cipher.seal({ schemaVersion: "cultnet.verify.v0", session: "" }), { code: "invalid_argument" });
  await assert.rejects(cipher.seal({ schemaVersion: "cultnet.hello.v0" } as never), { code: "invalid_argument" });
  for (const Class of [CredentialCipher, SessionTokens]) {
    for (const secret of [" ", undefined]) assert.throws(() => new Class(secret!), { code: "invalid_argument" });
  }
});

test("a token has three parts with a version and two without, and is dead from its expiry second", async () => {
  const claims = { userId, expiresAt: new Date(2051319845_000), version: 7 };
  const token = await tokens.issue({ ...claims, expiresAt: new Date(2051319845_999) });
  assert.equal(token, signed("00112233445566778899aabbccddeeff|2051319845|7"));
  assert.equal(token.split(".")[1], "uBYen1gttn3tMPfL9MGAhmJKW7uKCqdFGk1O_lN8H-M");
  const at = new Date(2051319844_999);
  assert.deepEqual(await tokens.verify(token, { at }), claims);
  await assert.rejects(tokens.verify(token, { at: claims.expiresAt }), { code: "token_expired" });
  const short = await tokens.issue({ ...claims, version: undefined });
  assert.equal(short, signed("00112233445566778899aabbccddeeff|2051319845"));
  assert.deepEqual(await tokens.verify(short, { at }), { ...claims, version: 0 });
});

test("a token lasts 30 minutes, or until its user's version moves on", async () => {
  const token = await tokens.issue({ userId, version: 2 });
  const { expiresAt } = await tokens.verify(token, { currentVersion: (id) => Promise.resolve(id === userId ? 2 : 0) });
  assert.equal(Math.round((+expiresAt - Date.now()) / 60_000), 30);
  for (const version of [3, undefined]) {
    await assert.rejects(tokens.verify(token, { currentVersion: () => version }), { code: "token_superseded" });
  }
  for (const change of [{ userId: `${userId}|9` }, { version: -1 }, { expiresAt: new Date(NaN) }]) {
    await assert.rejects(tokens.issue({ userId, ...change }), { code: "invalid_argument" });
  }
});

test("no other text passes for a token", async () => {
  const token = await tokens.issue({ userId, version: 2 });
  const others = [
    await new SessionTokens("other").issue({ userId }),
    signed("admin|9999999999"),
    "",
    ".",
    `${token}=`,
    null,
  ];
  for (const other of others) await assert.rejects(tokens.verify(other!), { code: "token_invalid" });
  const edit = fc.tuple(fc.nat(token.length), fc.nat(2), fc.constantFrom("", ..."AB_-.= +/é"))
    .map(([at, cut, added]) => token.slice(0, at) + added + token.slice(at + cut))
    .filter((edited) => edited !== token);
  await fc.assert(
    fc.asyncProperty(edit, (edited) => assert.rejects(tokens.verify(edited), { code: "token_invalid" })),
    { seed: 3, numRuns: 300 },
  );
});

test("a client signs in to a server and gets a token that the server accepts", async () => {
  const login: MessageService = {
    versions: ["cultnet.login.v0"],
    async handle(message, session) {
      assert.ok(message.schemaVersion === "cultnet.login.v0");
      assert.equal((await cipher.open(message)).password, "hunter2");
      session.send(
        await cipher.seal({ schemaVersion: "cultnet.login_success.v0", session: await tokens.issue({ userId }) }),
      );
    },
  };
  await using mesh = await startMesh({ services: [login] });
  const answer = new Promise<CultNetMessage>((resolve) => mesh.client.onMessage(resolve));
  await mesh.client.send(await cipher.seal({ schemaVersion: "cultnet.login.v0", auth: "player", password: "hunter2" }));
  const success = await answer;
  assert.ok(success.schemaVersion === "cultnet.login_success.v0");
  assert.equal((await tokens.verify((await cipher.open(success)).session)).userId, userId);
});
