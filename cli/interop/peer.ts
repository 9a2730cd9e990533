/**
 * CultNet's standard interop peer: `serve`, `dial` and `probe`, with the flags and output of upstream's.
 *
 * @module
 */

import { once } from "node:events";
import process from "node:process";
import { OptionError } from "../../internal/options.ts";
import { formatUrl, isWildcardAddress, parseEndpoint } from "../../transport/endpoint.ts";
import { answerProbes, createTransportProfile, type DiscoveryGroup, probePeers } from "../../transport/mod.ts";
import { reportFailure } from "../failure.ts";
import { dialInterop } from "./dial.ts";
import { noteDocument } from "./documents.ts";
import { type Flags, identityOf, misuse, parseFlags, required, USAGE } from "./flags.ts";
import { MAX_FRAME_BYTES, serveInterop, TRANSPORT_IDS } from "./serve.ts";
import { exit, Terminal } from "../terminal.ts";

const LOOPBACK = "127.0.0.1";

function groupOf(flags: Flags): DiscoveryGroup {
  return { group: required(flags, "discovery-group"), port: required(flags, "discovery-port") };
}

async function runServe(flags: Flags, terminal: Terminal): Promise<void> {
  const identity = identityOf(flags);
  const { schema: _, ...names } = identity;
  const { runtimeId, runtimeKind } = names;
  const { "bind-host": host = LOOPBACK, "advertise-host": advertiseHost, "tcp-port": port = 0 } = flags;
  const discovery = flags["discovery-group"] || flags["discovery-port"] ? groupOf(flags) : undefined;
  if (discovery && !advertiseHost && isWildcardAddress(host)) {
    throw misuse(`Nobody can dial ${host}, so discovery needs --advertise-host`);
  }
  await using held = new AsyncDisposableStack();

  const listen = [formatUrl("cultnet+tcp", host, port), formatUrl("rudp", host, flags["rudp-port"] ?? port)];
  const serving = serveInterop(identity, { listen, public: flags.public, profile: { advertiseHost } });
  const { urls } = held.use(
    await serving.catch((error) => {
      if (!(error instanceof OptionError && error.option === "listen")) throw error;
      throw misuse(`Other machines can reach --bind-host ${host}, so it needs --public`);
    }),
  );
  const [tcpPort, rudpPort] = urls.map((url) => parseEndpoint(url).port!);
  if (discovery) {
    const profile = { advertiseHost, transportIds: TRANSPORT_IDS, maxFrameBytes: MAX_FRAME_BYTES };
    const announcement = {
      ...names,
      tcpHost: advertiseHost ?? host,
      tcpPort,
      wireContract: "cultnet.schema.v0",
      supportedDocumentTypes: [noteDocument(identity).name],
      transportProfiles: [createTransportProfile(runtimeId, urls, profile)],
      supportsSchemaCatalog: true,
    };
    held.use(await answerProbes(announcement, discovery));
  }

  const stopped = once(terminal.catchInterrupt(), "abort");
  const found = { tcpPort, rudpPort, discoveryPort: discovery?.port, discoveryGroup: discovery?.group };
  await terminal.printJson({ status: "ready", mode: "serve", runtimeId, runtimeKind, ...found });
  await stopped;
}

async function runDial(flags: Flags, terminal: Terminal): Promise<void> {
  const identity = identityOf(flags);
  const { "target-host": targetHost = LOOPBACK, "timeout-ms": timeoutMs = 4000, "id-base": idBase } = flags;
  const [scheme, transport] = flags["target-rudp-port"] ? ["rudp", "rudp"] : ["cultnet+tcp", "tcp_framed"];
  const targetPort = flags["target-rudp-port"] ?? flags["target-port"];
  if (!targetPort) throw misuse("--target-port or --target-rudp-port is required");
  const answers = await dialInterop(identity, formatUrl(scheme, targetHost, targetPort), { timeoutMs, idBase });
  const { runtimeId } = identity;
  await terminal.printJson({ mode: "dial", runtimeId, targetHost, targetPort, transport, ...answers });
}

async function runProbe(flags: Flags, terminal: Terminal): Promise<void> {
  const runtimeId = required(flags, "runtime-id");
  const peers = await probePeers(runtimeId, { ...groupOf(flags), timeoutMs: flags["timeout-ms"] });
  await terminal.printJson({ mode: "probe", runtimeId, peers });
}

const MODES = new Map([["serve", runServe], ["dial", runDial], ["probe", runProbe]]);

/** Runs the peer with a command line, and gives its exit code. */
export async function runInteropPeer(args: string[]): Promise<number> {
  using terminal = new Terminal();
  try {
    const { modes, flags } = parseFlags(args);
    const run = modes.length === 1 ? MODES.get(modes[0]) : undefined;
    if (flags.help) await terminal.print(USAGE.split("\n"));
    else if (run) await run(flags, terminal);
    else throw misuse("Give one mode: serve, dial or probe");
    return 0;
  } catch (error) {
    return reportFailure(terminal, error);
  }
}

if (import.meta.main) await exit(await runInteropPeer(process.argv.slice(2)));
