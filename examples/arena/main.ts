// Starts the arena on this machine. The arguments are its port and the folder for its data; `deno task arena` runs it.
import { execFileSync } from "node:child_process";
import { createHash, X509Certificate } from "node:crypto";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import process from "node:process";
import { startBot } from "./bot.ts";
import { startArena } from "./server.ts";

const [port, folder] = [Number(process.argv[2] ?? 8080), process.argv[3] ?? `${import.meta.dirname}/data`];
const origin = `http://127.0.0.1:${port}`;

// A real deployment has a certificate from an authority. Here the bot pins a self-signed one.
mkdirSync(folder, { recursive: true });
if (!existsSync(`${folder}/cert.pem`)) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=arena";
  execFileSync("openssl", `${request} -keyout key.pem -out cert.pem`.split(" "), { cwd: folder, stdio: "pipe" });
}
const [cert, key] = ["cert", "key"].map((name) => readFileSync(`${folder}/${name}.pem`, "utf8"));
const sha256 = (data: Uint8Array | string): string => createHash("sha256").update(data).digest("hex");

const { server, close } = await startArena(`${folder}/arena.db`, {
  listen: [`quic://127.0.0.1:${port}`],
  tls: { cert, key },
  allowedOrigins: [origin],
});

// The page and its WebSocket share one port.
const FILES = new Map([["/", ["index.html", "text/html"]], ["/page.js", ["page.js", "text/javascript"]]]);
function fetch(request: Request, context: object): Response | Promise<Response> {
  const { pathname } = new URL(request.url), [name, type] = FILES.get(pathname) ?? [];
  if (pathname === "/play") return server.upgrade(request, context);
  if (!name) return new Response("Not found", { status: 404 });
  return new Response(readFileSync(`${import.meta.dirname}/${name}`), { headers: { "content-type": type! } });
}
declare const Bun: { serve(options: object): unknown };
if ("Deno" in globalThis) Deno.serve({ hostname: "127.0.0.1", port, onListen() {} }, fetch);
else Bun.serve({ hostname: "127.0.0.1", port, fetch, websocket: server.websocket });

const bot = await startBot(`${server.urls[0]}?cert-sha256=${sha256(new X509Certificate(cert).raw)}`, sha256(key));
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => bot.close().then(close).then(() => process.exit()));
}
console.log(`The arena is open at ${origin}`);
