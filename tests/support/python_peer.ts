/** The real `cultcache-py`, installed from PyPI into a virtual environment of its own. */

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { projectPath } from "./files.ts";

const PACKAGE = "cultcache-py==0.3.0";
const FOLDER = projectPath("node_modules/.cultcache-py-0.3.0");
const PYTHON = `${FOLDER}/bin/python`;

const PRELUDE = `
import json, sys
from cultcache_py import CultCache, SingleFileMessagePackBackingStore, define_database_entry_type
def open_cache(*documents):
    cache = CultCache()
    for document in documents:
        cache.register_document_type(document)
    cache.add_generic_store(SingleFileMessagePackBackingStore(sys.argv[1]))
    cache.pull_all_backing_stores()
    return cache
`;

/** Installs the package unless that has been done. It throws if it cannot. */
export function installPython() {
  if (!existsSync(`${FOLDER}/bin/pip`)) execFileSync("python3", ["-m", "venv", FOLDER]);
  execFileSync(PYTHON, ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", PACKAGE]);
}

/** Runs a program in which `open_cache(*documents)` opens the store, and gives the JSON that it prints. */
export function runPython(store: string, program: string) {
  return JSON.parse(execFileSync(PYTHON, ["-c", PRELUDE + program, store], { encoding: "utf8" }) || "null");
}
