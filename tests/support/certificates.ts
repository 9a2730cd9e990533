import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { temporaryFolder } from "./files.ts";

export const AUTHORITY = "basicConstraints=critical,CA:TRUE";
export const LOCALHOST = "subjectAltName=DNS:localhost,IP:127.0.0.1";

/** A new certificate, which `issuer` signs or else its own key. With no `extensions`, OpenSSL 3.0 makes version 1. */
export function issue(name: string, extensions: string, issuer?: { cert: string; key: string }, days = 1) {
  using folder = temporaryFolder();
  const openssl = (line: string) => execFileSync("openssl", line.split(" "), { cwd: folder.path, stdio: "pipe" });
  for (const [file, text] of Object.entries({ extensions, ca: issuer?.cert ?? "", caKey: issuer?.key ?? "" })) {
    writeFileSync(folder.file(file), text);
  }
  openssl(`req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out request -subj /CN=${name}`);
  const signer = issuer ? "-CA ca -CAkey caKey -set_serial 1" : "-signkey key";
  openssl(`x509 -req -in request -out cert -days ${days} ${signer}${extensions && " -extfile extensions"}`);
  return { cert: readFileSync(folder.file("cert"), "utf8"), key: readFileSync(folder.file("key"), "utf8") };
}
