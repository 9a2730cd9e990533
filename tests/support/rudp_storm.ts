import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { type Connection, type Frame, SimulatedNetwork, TransportError } from "../../transport/mod.ts";
import { seededRandom } from "../../transport/rudp/seeded_random.ts";
import { patternedBytes } from "./rudp_random.ts";

const URL = "rudp://storm:1";
const NOISE = patternedBytes(100_000);
const CHANNELS = ["schema", "schema", "schema", "schema", "media", "latest", "realtime"];
const EVENTS = ["nothing", "short outage", "long outage", "client restart", "listener restart"] as const;
const FAILURES = ["timeout", "connect_timeout", "replaced", "closed"];

/** One end of one connection. A frame's first byte says which end sent it, and the next two its place in `sent`. */
interface End {
  sent: Frame[];
  received: Frame[];
  isFlushed: boolean;
}

const placeOf = ({ payload }: Frame) => payload[1] * 256 + payload[2];
const placesOn = (name: string, frames: Frame[]) => frames.filter(({ channel }) => channel === name).map(placeOf);

function assertPromisesKept(ends: End[]) {
  for (const [id, { sent, isFlushed }] of ends.entries()) {
    const readers = ends.filter(({ received }) => received.some(({ payload }) => payload[0] === id));
    assert.ok(readers.length <= 1, "one session's frames reached two");
    const received = readers[0]?.received ?? [];
    for (const frame of received) {
      const { channel, payload } = sent[placeOf(frame)];
      assert.ok(channel === frame.channel && Buffer.compare(payload, frame.payload) === 0, "a frame changed");
    }
    const [ordered, media, latest] = ["schema", "media", "latest"].map((name) => placesOn(name, received));
    assert.deepEqual(ordered, placesOn("schema", sent).slice(0, isFlushed ? Infinity : ordered.length));
    assert.equal(new Set(media).size, media.length);
    if (isFlushed) assert.equal(media.length, placesOn("media", sent).length);
    assert.ok(latest.every((place, index) => index === 0 || place > latest[index - 1]));
  }
}

/**
 * Has both ends send on every channel through weather, options and one event that `seed` picks. It throws unless each
 * channel kept its promise and every failure was typed and called for. It returns what happened, for a tally.
 */
export async function runStorm(seed: number) {
  const random = seededRandom(seed), upTo = (most: number) => Math.floor(random() * (most + 1));
  const pick = <T>(choices: readonly T[]) => choices[upTo(choices.length - 1)];
  const loss = upTo(30) / 100, event = pick(EVENTS), fastMode = seed % 2 === 0;
  const network = new SimulatedNetwork({
    seed,
    loss,
    delayMs: pick([0, 1, upTo(150)]),
    jitterMs: pick([0, upTo(100)]),
    repeat: pick([0, upTo(20) / 100]),
    reorder: pick([0, upTo(20) / 100]),
    bitsPerSecond: pick([Infinity, 1e7, 5e5]),
  });
  const options = () => ({
    maxUnreadBytes: pick([1, 5000, 2 ** 22]),
    maxQueuedBytes: pick([1, 20_000, 2 ** 20]),
    maxDatagramBytes: pick([512, 1232, 9000]),
    maxPendingReliablePackets: pick([100, undefined]),
  });
  const ends: End[] = [], failures = new Set<string>(), talks: Promise<unknown>[] = [];
  const connections: Connection[] = [];

  function noteFailure(error: unknown) {
    if (!(error instanceof TransportError && FAILURES.includes(error.code))) throw error;
    failures.add(error.code);
  }

  async function write(connection: Connection, end: End, id: number) {
    for (let place = 0, count = upTo(120); place < count; place++) {
      const size = pick([0, upTo(100), upTo(100), upTo(100), upTo(3000), pick([upTo(3000), upTo(40_000)])]);
      const payload = NOISE.slice(place, place + 3 + size), channel = pick(CHANNELS);
      payload.set([id, place >> 8, place]);
      end.sent.push({ channel, payload });
      await connection.send(channel, payload);
      if (random() < 0.1) await network.sleep(upTo(200));
    }
    await connection.flush();
    end.isFlushed = true;
  }

  async function read(connection: Connection, end: End) {
    for await (const frame of connection) {
      end.received.push(frame);
      if (random() < 0.02) await network.sleep(upTo(300));
    }
  }

  const readings: Promise<unknown>[] = [];
  function talk(connection: Connection) {
    assert.equal(connection.stats.fastMode, fastMode);
    const end = { sent: [], received: [], isFlushed: false };
    connections.push(connection);
    talks.push(write(connection, end, ends.push(end) - 1).catch(noteFailure));
    readings.push(read(connection, end).catch(noteFailure));
    return connection;
  }

  // Either end alone turns the fast mode off.
  const clientOffers = fastMode || random() < 0.5;
  const dial = () => network.connect(URL, { ...options(), fastMode: clientOffers }).then(talk, noteFailure);
  async function serve() {
    const listener = await network.listen(URL, { ...options(), fastMode: fastMode || !clientOffers });
    readings.push((async () => {
      for await (const connection of listener) talk(connection);
    })());
    return listener;
  }

  await network.run(async () => {
    const listeners = [await serve()], client = await dial();
    await network.sleep(upTo(1500));
    if (event === "short outage" || event === "long outage") {
      network.change({ loss: 1 });
      await network.sleep(event === "short outage" ? upTo(4000) : 10_000 + upTo(10_000));
      network.change({ loss });
    } else if (event !== "nothing") {
      if (event === "client restart" && client) network.crash(client);
      if (event === "listener restart") {
        network.crash(listeners[0]);
        listeners.push(await serve());
      }
      await dial();
    }
    // A listener's end can appear, and start to talk, while the others finish.
    for (const talking of talks) await talking;
    if (event === "nothing" || event === "short outage") assert.deepEqual([...failures], []);
    await Promise.all([...connections, ...listeners].map((each) => each.close()));
    await Promise.all([...readings, ...talks]);
  }).then(() => assertPromisesKept(ends)).catch((cause) => {
    throw new Error(`Storm ${seed} (${event}, ${loss} lost, fastMode ${fastMode}) failed`, { cause });
  });
  const frames = ends.reduce((sum, { received }) => sum + received.length, 0);
  return { event, fastMode, frames, failures: [...failures], endedAt: network.now };
}
