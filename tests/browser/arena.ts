// Plays the arena example in Chromium, with its server on each runtime. ARENA_SCREENSHOT names a file for a picture.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import process from "node:process";
import { test } from "node:test";
import { openCache } from "../../mod.ts";
import { PlayerDocument } from "../../examples/arena/model.ts";
import { launchChromium } from "../support/chromium.ts";
import { projectPath, temporaryFolder } from "../support/files.ts";

const task = (...args: string[]) =>
  execFileSync(process.execPath, ["task", ...args], { cwd: projectPath(), encoding: "utf8" });
const bun = execFileSync("npx", ["-y", "bun@1.5.0", "-p", "process.execPath"], { encoding: "utf8" }).trim();

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return String(port);
}

test("the arena's codecs are those of its C# classes", () =>
  assert.match(task("arena:model", "--check"), /current|up to date/));

for (const [name, [runtime, ...flags]] of Object.entries({ Deno: [process.execPath, "run", "-A"], Bun: [bun] })) {
  test(
    `on ${name}, two players move, trade and outlive a restart, and the gold adds up`,
    { timeout: 240_000 },
    async () => {
      task("arena:page");
      using folder = temporaryFolder();
      const args = [...flags, projectPath("examples/arena/main.ts"), await freePort(), folder.path];
      let server = spawn(runtime, args, { stdio: ["ignore", "pipe", "inherit"] });
      using _stopping = { [Symbol.dispose]: () => void server.kill("SIGKILL") };
      const [address] = /http\S+/.exec(String(await once(server.stdout, "data")))!;

      await using browser = await launchChromium();
      const faults: unknown[] = [];
      async function join(player: string, password = "sesame") {
        const page = await browser.newPage({ viewport: { width: 1040, height: 490 } });
        page.on("pageerror", (error) => faults.push(error));
        await page.goto(address);
        await page.fill("#name", player);
        await page.fill("#password", password);
        await page.click("#login button");
        const shows = (selector: string, hasText: string | RegExp) => page.locator(selector, { hasText }).waitFor();
        const buyFrom = (seller: string) => page.locator("#leaders tr", { hasText: seller }).locator("button").click();
        return { page, shows, buyFrom };
      }
      const [ada, bob] = [await join("ada"), await join("bob")];
      await ada.shows("#purse", "ada has 100 gold and 5 gems");
      await (await join("ada", "guess")).shows("#notice", "That is not the password");

      await ada.page.click("#offer button");
      await bob.buyFrom("ada");
      await ada.shows("#purse", "130 gold and 4 gems");
      await bob.shows("#leaders tr:first-child", "ada");
      if (process.env.ARENA_SCREENSHOT) await bob.page.screenshot({ path: process.env.ARENA_SCREENSHOT });
      for (const key of ["ArrowLeft", "ArrowUp"]) await ada.page.keyboard.down(key);
      await bob.page.locator('canvas[aria-label*="ada at 0, 0"][aria-label*="bot at"]').waitFor();

      server.kill("SIGTERM");
      await once(server, "exit");
      assert.ok(!existsSync(folder.file("arena.db-wal")), "the store was not closed");
      await bob.shows("#link", "offline");
      // This purchase waits for the server to come back.
      await bob.buyFrom("bot");
      server = spawn(runtime, args, { stdio: ["ignore", "pipe", "inherit"] });
      await bob.shows("#purse", "60 gold and 7 gems");
      await ada.shows("#leaders", /ada1304.*bot1104A gem for 20.*bob607/);

      await join("bob");
      await bob.shows("#notice", "You logged in somewhere else");
      await using store = await openCache(folder.file("arena.db"), { documents: [PlayerDocument] });
      const total = (member: "gold" | "gems") =>
        store.getAll(PlayerDocument).reduce((sum, player) => sum + player[member], 0);
      assert.deepEqual([total("gold"), total("gems"), faults], [300, 15, []]);
    },
  );
}
