import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import process from "node:process";
import { chromium } from "playwright-core";

const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

/** Starts the headless Chromium that `CHROMIUM` names, or the one on the path. */
export function launchChromium() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);
  const executablePath = process.env.CHROMIUM ?? onPath;
  if (!executablePath) throw new Error("Chromium is not on the path; install it, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: QUIET });
}
