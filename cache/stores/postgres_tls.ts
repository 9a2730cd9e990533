import process from "node:process";
import type { ConnectionOptions } from "node:tls";
import type { Sql } from "postgres";
import { trustOptions } from "../../internal/server_trust.ts";

const THIS_MACHINE = /^(localhost|127\.0\.0\.1|::1|\/.*)$/;

/**
 * Tightens what the `postgres` package made of a URL's TLS settings, before it connects. Left alone it encrypts only
 * when asked, and leaves the checking of a certificate to the runtime, which on Deno is not enough.
 */
export function secure({ options }: Sql, url: string): void {
  const query = new URLSearchParams(url.split("?")[1]);
  const mode = query.get("sslmode") || query.get("ssl") || process.env.PGSSLMODE || process.env.PGSSL;
  const { ssl } = options;
  if (!ssl) {
    if (!mode && !options.host.every((host) => THIS_MACHINE.test(host))) options.ssl = "prefer";
    return;
  }
  const files: ConnectionOptions = typeof ssl === "object" ? ssl : {};
  // As in libpq, naming an authority makes the milder modes check the chain too.
  const isMild = query.get("sslrootcert") !== "system" && ["allow", "prefer", "require"].includes(mode || "require");
  if (isMild && !files.ca) return;
  const checksName = !files.ca || !(isMild || mode === "verify-ca");
  options.ssl = { ...files, ...trustOptions(files.ca ? [String(files.ca)] : undefined, checksName) };
}
