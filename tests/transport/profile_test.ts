import assert from "node:assert/strict";
import { test } from "node:test";
import { encodeCultNetMessage, parseCultNetMessage } from "../../contracts/mod.ts";
import { pairOn } from "../support/transports.ts";
import { createReconnectPolicy, createTransportProfile, findTransport } from "../../transport/mod.ts";

const schema = { channelId: "schema", delivery: "reliable", ordering: "ordered", maxPayloadBytes: 1000 };
const wireContracts = ["cultnet.schema.v0"];

test("a profile describes each listener that another runtime can reach, and crosses the wire in hello", () => {
  const urls = [
    "rudp://[::1]:1",
    "memory://here",
    "cultnet+tcp://0.0.0.0:2",
    "wss://game.example/cultmesh",
    "cultnet://a:3075",
  ];
  const profile = createTransportProfile("me", urls, { maxFrameBytes: 1000 });
  assert.deepEqual(profile, {
    schemaVersion: "cultnet.transport_profile.v0",
    runtimeId: "me",
    transports: [
      {
        ...{ transportId: "rudp", protocol: "rudp", host: "::1", port: 1, wireContracts },
        reconnectPolicy: createReconnectPolicy(),
        channels: [
          { ...schema, maxFragmentBytes: 1190 },
          { ...schema, channelId: "latest", delivery: "unreliable", ordering: "sequenced", maxFragmentBytes: 1190 },
          { ...schema, channelId: "realtime", delivery: "unreliable", ordering: "unordered", maxFragmentBytes: 1188 },
          { ...schema, channelId: "media", ordering: "unordered", maxFragmentBytes: 1191 },
        ],
      },
      { transportId: "tcp-framed", protocol: "tcp_framed", port: 2, wireContracts, channels: [schema] },
      {
        transportId: "websocket",
        protocol: "websocket",
        host: "game.example",
        port: 443,
        path: "/cultmesh",
        wireContracts,
        channels: [schema],
      },
      {
        transportId: "litenetlib",
        protocol: "litenetlib",
        host: "a",
        port: 3075,
        wireContracts,
        channels: [schema, { ...schema, channelId: "legacy" }],
      },
    ],
  });
  const hello = parseCultNetMessage(encodeCultNetMessage({
    schemaVersion: "cultnet.hello.v0",
    runtimeId: "me",
    runtimeKind: "test",
    supportsSchemaCatalog: false,
    transportProfiles: [profile],
  }));
  assert.deepEqual("transportProfiles" in hello && hello.transportProfiles, [profile]);
});

test("the host, the group and the ids can be chosen, and ids never repeat", () => {
  const { transports } = createTransportProfile("me", ["rudp://0.0.0.0:1", "rudp://[::]:1", "ws://127.0.0.1:2"], {
    advertiseHost: "game.example",
    discoveryGroup: "239.77.44.11",
    transportIds: { rudp: "interop-rudp" },
  });
  assert.deepEqual(transports.map(({ transportId }) => transportId), ["interop-rudp", "interop-rudp-2", "websocket"]);
  assert.ok(
    transports.every(({ host, discoveryGroup }) => host === "game.example" && discoveryGroup === "239.77.44.11"),
  );
});

test("a URL that cannot be dialled is refused", () => {
  for (const url of ["rudp://a:0", "cultnet+tcp://a", "http://a:1", ""]) {
    assert.throws(() => createTransportProfile("me", [url]), { code: "invalid_url", url });
  }
});

test("findTransport gives the first transport with one channel that meets every need", () => {
  const profile = createTransportProfile("me", ["cultnet+tcp://a:1", "rudp://a:2"]);
  const portOf = (needs: Parameters<typeof findTransport>[1]) => findTransport(profile, needs)?.port;
  assert.deepEqual(["schema", "realtime", "legacy"].map(portOf), [1, 2, undefined]);
  assert.equal(portOf({ channelId: "schema", protocol: "rudp" }), 2);
  assert.equal(portOf({ delivery: "unreliable", ordering: "sequenced" }), 2);
  assert.equal(portOf({ delivery: "reliable", ordering: "sequenced" }), undefined);
});

test("an RUDP profile states the largest frame that each channel really takes", async () => {
  const limits = { maxPendingReliablePackets: 30, maxDatagramBytes: 600 };
  await using pair = await pairOn("rudp", limits);
  const { channels } = createTransportProfile("me", [pair.listener.url], limits).transports[0];
  assert.deepEqual(channels.map((channel) => channel.maxPendingReliablePackets), [30, undefined, undefined, 30]);
  for (const { channelId, delivery, maxPayloadBytes } of channels) {
    await assert.rejects(pair.server.send(channelId, new Uint8Array(maxPayloadBytes! + 1)), {
      code: "frame_too_large",
    });
    if (delivery === "reliable") await pair.server.send(channelId, new Uint8Array(maxPayloadBytes!));
  }
});
