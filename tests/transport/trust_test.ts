// Which servers an encrypted client accepts. One that it refuses must never have been sent anything.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, listen } from "../../transport/mod.ts";
import { AUTHORITY, issue, LOCALHOST } from "../support/certificates.ts";
import { drain } from "../support/transports.ts";

const root = issue("Root", AUTHORITY), namesake = issue("Root", AUTHORITY);
const signedBy = (issuer: typeof root, extensions = LOCALHOST) => {
  const leaf = issue("localhost", extensions, issuer);
  return { ...leaf, cert: leaf.cert + issuer.cert };
};
const selfSigned = issue("localhost", `${LOCALHOST}\n${AUTHORITY}`);
const trustedCerts = [issue("Unrelated", AUTHORITY).cert + root.cert, selfSigned.cert];

const ACCEPTED = {
  "a trusted authority's": issue("localhost", LOCALHOST, root),
  "one that comes with its root": signedBy(root),
  "an intermediate's": signedBy(issue("Middle", AUTHORITY, root)),
  "a trusted one that signs itself": selfSigned,
};
const REFUSED = {
  "a namesake's": issue("localhost", LOCALHOST, namesake),
  "a namesake's, of version 1": issue("localhost", "", namesake),
  "one below a namesake's intermediate of version 1": signedBy(issue("Middle", "", namesake)),
  "one below another server's": signedBy(issue("other", "subjectAltName=DNS:other", root)),
  "one of version 1 below another server's": signedBy(issue("other", "subjectAltName=DNS:other", root), ""),
  "another host's": issue("other", "subjectAltName=DNS:other", root),
  "an expired one": issue("localhost", LOCALHOST, root, -1),
};

for (const scheme of ["wss", "quic"]) {
  for (const [name, tls] of Object.entries(ACCEPTED)) {
    test(`${scheme}: a certificate is accepted: ${name}`, async () => {
      await using listener = await listen(`${scheme}://127.0.0.1:0`, { tls });
      await using client = await connect(listener.url.replace("127.0.0.1", "localhost"), { trustedCerts });
      assert.equal(client.remoteAddress, "127.0.0.1");
      await assert.rejects(connect(listener.url.replace("127.0.0.1", "localhost")), { code: "connect_failed" });
    });
  }
  for (const [name, tls] of Object.entries(REFUSED)) {
    // Deno's QUIC will not even serve a certificate of version 1.
    if (scheme === "quic" && "Deno" in globalThis && /^(one|a namesake's,) of version 1/.test(name)) continue;
    test(`${scheme}: a certificate is refused, the second time too: ${name}`, async () => {
      await using listener = await listen(`${scheme}://127.0.0.1:0`, { tls });
      const url = listener.url.replace("127.0.0.1", "localhost");
      for (const _ of [1, 2]) await assert.rejects(connect(url, { trustedCerts }), { code: "connect_failed" });
      await listener.close();
      assert.deepEqual(await drain(listener), []);
    });
  }
}
