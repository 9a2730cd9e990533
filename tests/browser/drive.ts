// `deno task test:browser`: the page is bundled with Vite and with Bun, served on one port with its WebSocket, and driven
// in Chromium.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { implementService, memoryStore, openCache, serve } from "../../mod.ts";
import { launchChromium } from "../support/chromium.ts";
import { projectPath, temporaryFolder } from "../support/files.ts";
import { Bank, Chat, Position, Purse } from "./game.ts";

/** Not the aim, which is lower: it only keeps the page from growing unnoticed. */
const MAX_GZIPPED_BYTES = 68_000;
const PAGE = projectPath("tests/browser");
const BUNDLERS: Record<string, (out: string) => string[]> = {
  Vite: (out) => ["vite@8.4.6", "build", PAGE, "--outDir", out, "--emptyOutDir", "--assetsDir", "."],
  Bun: (out) => ["bun@1.5.0", "build", `${PAGE}/index.html`, "--minify", "--outdir", out],
};

for (const [bundler, command] of Object.entries(BUNDLERS)) {
  test(`a page that ${bundler} bundled logs in, plays, and outlives its server`, { timeout: 240_000 }, async () => {
    using folder = temporaryFolder();
    execFileSync("npx", ["-y", ...command(folder.path)], { stdio: "pipe" });
    const script = readFileSync(folder.file(readdirSync(folder.path).find((name) => name.endsWith(".js"))!));
    const gzipped = gzipSync(script, { level: 9 }).length;
    console.log(`${bundler}: ${script.length} bytes, ${gzipped} gzipped`);
    assert.ok(gzipped < MAX_GZIPPED_BYTES);
    assert.doesNotMatch(String(script), /["'`]node:/);

    await using http = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request, info) => {
      const name = new URL(request.url).pathname.slice(1) || "index.html";
      if (name === "play") return server.upgrade(request, info);
      const type = name.endsWith(".js") ? "text/javascript" : "text/html";
      return new Response(readFileSync(folder.file(name)), { headers: { "content-type": type } });
    });
    const origin: string = `http://127.0.0.1:${http.addr.port}`;
    await using cache = await openCache(memoryStore(), { documents: [Purse] });
    await cache.put(Purse, "ada", { gold: 10, owner: "ada" });
    const earn = async (gold: number) =>
      (await cache.update(Purse, "ada", (purse) => ({ ...purse!, gold: purse!.gold + gold }))).gold;
    async function start() {
      const started = await serve(cache, {
        listen: ["ws://127.0.0.1:0"],
        allowedOrigins: [origin],
        authenticate: ({ token }) => token === "sesame" ? { name: "ada" } : undefined,
        services: [implementService(Bank, { earn })],
      });
      started.on(
        Chat,
        (text, { user }) => started.broadcast(Chat, `${user.name}: ${text.length}`),
      );
      started.on(Position, (position) => started.broadcast(Position, position));
      return started;
    }
    let server = await start();
    await using _closing = { [Symbol.asyncDispose]: () => server.close() };

    await using browser = await launchChromium();
    const page = await browser.newPage(), faults: unknown[] = [];
    page.on("pageerror", (error) => faults.push(error));
    const shows = (id: string, text: string | RegExp) => page.locator(`#${id}`, { hasText: text }).waitFor();
    async function play(gold: number) {
      await shows("status", "live");
      await page.click("#earn");
      await Promise.all([shows("earned", `${gold}`), shows("gold", `${gold}`)]);
      await page.click("#talk");
      await shows("chat", "ada: 120005");
      await page.click("#run");
      await shows("position", "7 at 500");
      server.broadcast(Chat, "cleared");
      server.broadcast(Position, { id: 1, x: 0 });
      await Promise.all([shows("chat", "cleared"), shows("position", "1 at 0")]);
    }

    await page.goto(`${origin}/?token=wrong`);
    await shows("error", "unauthenticated");
    await page.goto(`${origin}/?token=sesame&url=quic://127.0.0.1:1`);
    await shows("error", "unsupported_scheme");
    await page.goto(`${origin.replace("127.0.0.1", "localhost")}/?token=sesame`);
    await shows("error", "connect_failed");

    // First through the server's own listener, and then through the page's port.
    await page.goto(`${origin}/?token=sesame&url=${server.urls[0]}`);
    await play(15);
    await page.goto(`${origin}/?token=sesame`);
    await play(20);

    await server.close();
    await shows("status", "away");
    await earn(100);
    server = await start();
    await shows("gold", "120");
    await play(125);

    for (const peer of server.peers) peer.close("banned");
    await shows("error", /banned/);
    assert.deepEqual(faults, []);
  });
}
