#!/usr/bin/env bun
// Bun obeys this line when it runs a package's bin, and Node could not run the sources. Deno passes over it.

import process from "node:process";
import { main } from "./mod.ts";
import { exit } from "./terminal.ts";

await exit(await main(process.argv.slice(2)));
