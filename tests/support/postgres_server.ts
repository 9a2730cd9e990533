/** A PostgreSQL server of the caller's own, on loopback and in a temporary folder. */

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { delimiter, join } from "node:path";
import process from "node:process";
import postgres from "postgres";
import { projectPath, runtimeCommand, temporaryFolder } from "./files.ts";

const DEBIAN_VERSIONS = "/usr/lib/postgresql";

function programFolder() {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS).sort((a, b) => +b - +a) : [];
  const folders = [
    ...process.env.PATH!.split(delimiter),
    ...versions.map((name) => join(DEBIAN_VERSIONS, name, "bin")),
  ];
  const found = folders.find((folder) => ["initdb", "postgres"].every((name) => existsSync(join(folder, name))));
  if (found) return found;
  throw new Error(
    `PostgreSQL's initdb and postgres are neither on PATH nor in ${DEBIAN_VERSIONS}. ` +
      "Install them with `apt-get install postgresql`, or from conda-forge's postgresql package.",
  );
}

/** PostgreSQL refuses to run as root. */
function unprivileged() {
  if (process.getuid!() !== 0) return undefined;
  const [uid, gid] = ["-u", "-g"].map((flag) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" })));
  return { uid, gid };
}

/** A loopback port that nothing was listening on a moment ago. */
async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Starts a server with some `name=value` settings. By default commits are flushed to disk. Disposing removes it. */
export async function startPostgres(...settings: string[]) {
  const programs = programFolder();
  const folder = temporaryFolder();
  const user = unprivileged();
  const [port, password] = [await freePort(), crypto.randomUUID()];
  let server: ChildProcess;
  let ended: Promise<unknown>;

  function run(program: string, ...args: string[]) {
    const child = spawn(join(programs, program), ["-D", folder.file("data"), ...args], {
      ...user,
      cwd: folder.path,
      env: { PATH: process.env.PATH, LC_ALL: "C" },
      stdio: ["ignore", "ignore", "pipe"],
    });
    const { promise: ready, resolve, reject } = Promise.withResolvers<void>();
    let log = "";
    child.stderr!.on("data", (text) => {
      log = log.slice(-2000) + text;
      if (log.includes("ready to accept connections")) resolve();
    });
    child.on("error", reject).on("close", (code) => code === 0 ? resolve() : reject(new Error(`${program}: ${log}`)));
    return { child, ready };
  }

  async function start() {
    const { child, ready } = run(
      "postgres",
      "-h",
      "127.0.0.1",
      "-p",
      `${port}`,
      "-k",
      folder.path,
      ...settings.map((text) => `--${text}`),
    );
    [server, ended] = [child, once(child, "close")];
    await ready;
  }

  /** Ends every server process at once, with no checkpoint, so that the next start recovers as it does from a crash. */
  async function crash() {
    server.kill("SIGQUIT");
    await ended;
  }

  try {
    writeFileSync(folder.file("password"), password);
    if (user) { for (const path of [folder.path, folder.file("password")]) chownSync(path, user.uid, user.gid); }
    await run("initdb", "-U", "cultwire", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync").ready;
    await start();
  } catch (error) {
    folder[Symbol.dispose]();
    throw error;
  }
  const url = `postgres://cultwire:${password}@127.0.0.1:${port}/postgres`;
  const sql = postgres(url, { onnotice: () => {}, backoff: 0 });
  return {
    url,
    /** The same database through its Unix socket. */
    localUrl: `postgres://cultwire:${password}@/postgres?host=${folder.path}&port=${port}`,
    /** The folder that its settings name files in. */
    dataFolder: folder.file("data"),
    port,
    password,
    /** A superuser's connections. */
    sql,
    start,
    crash,
    async [Symbol.asyncDispose]() {
      await sql.end({ timeout: 0 });
      await crash();
      folder[Symbol.dispose]();
    },
  };
}

/** What {@linkcode startPostgres} gives. */
export type PostgresServer = Awaited<ReturnType<typeof startPostgres>>;

/** Starts PgBouncer before a database, in transaction mode, with one connection to it. Disposing ends it. */
export async function startPooler({ url, port, password }: PostgresServer) {
  const folder = temporaryFolder();
  const ownPort = await freePort();
  chmodSync(folder.path, 0o755);
  writeFileSync(folder.file("users"), `"cultwire" "${password}"\n`);
  const settings = [
    ...["[databases]", `postgres = host=127.0.0.1 port=${port}`, "[pgbouncer]", "unix_socket_dir ="],
    ...["listen_addr = 127.0.0.1", `listen_port = ${ownPort}`, "auth_type = scram-sha-256", "auth_file = users"],
    ...["pool_mode = transaction", "default_pool_size = 1"],
  ];
  writeFileSync(folder.file("pgbouncer.ini"), settings.join("\n"));
  const child = spawn("pgbouncer", ["pgbouncer.ini"], {
    ...unprivileged(),
    cwd: folder.path,
    env: { ...process.env, PATH: `${process.env.PATH}${delimiter}/usr/sbin` },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const ended = once(child, "close");
  const isUp = new Promise((resolve) =>
    child.stderr.on("data", (text) => `${text}`.includes("process up") && resolve(true))
  );
  if (await Promise.race([isUp, ended]) !== true) throw new Error("PgBouncer ended before it listened");
  return {
    url: url.replace(`:${port}/`, `:${ownPort}/`),
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await ended;
      folder[Symbol.dispose]();
    },
  };
}

/** Starts a Cultwire server of counters on a database, in a process of its own. Disposing kills it with SIGKILL. */
export async function startServerProcess(database: PostgresServer, ...listen: string[]) {
  const child = spawn(...runtimeCommand(projectPath("tests/support/postgres_serve.ts"), ...listen), {
    env: { ...process.env, DATABASE_URL: database.url },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(child, "close");
  const [output] = await Promise.race([once(child.stdout, "data"), ended.then(() => [undefined])]);
  if (!output) throw new Error("The server process ended before it listened");
  return {
    urls: String(output).trim().split(" "),
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await ended;
    },
  };
}
