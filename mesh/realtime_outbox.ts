/** Sends unreliable and latest-only messages. Those of one turn share frames, and so do peers that are sent the same. */

import { after } from "../internal/timers.ts";
import type { Connection } from "../transport/connection.ts";
import { TAKEN } from "../transport/send_queue.ts";
import { type Emitted, encodeEmitted, type MessageType, packFrames } from "./realtime.ts";

/** A `latest` value may be lost on the way. One that nothing replaces for this long is sent once more, reliably. */
const SETTLE_MS = 250;

/** Some values, with only the newest for each subject. */
class Parcel {
  static #made = 0;
  readonly serial = Parcel.#made++;
  readonly latest = new Map<string, Emitted>();
  readonly #unreliable: Emitted[] = [];
  #frames: { latest: Uint8Array[]; realtime: Uint8Array[] } | undefined;

  constructor(readonly values: readonly Emitted[]) {
    for (const value of values) {
      if (value.subject === undefined) this.#unreliable.push(value);
      else this.latest.set(value.subject, value);
    }
  }

  /** The frames for each channel. */
  get frames(): { latest: Uint8Array[]; realtime: Uint8Array[] } {
    return this.#frames ??= {
      latest: packFrames([...this.latest.values()].sort((a, b) => a.id - b.id || a.round - b.round)),
      realtime: packFrames(this.#unreliable),
    };
  }
}

/** What is on its way to one peer. */
export class Outbox {
  /** The values of this turn, if they are not just those that all are sent. */
  fresh: Emitted[] | undefined;
  /** The parcels that were sent since the last settling, and in the period before that. */
  recent: Parcel[] = [];
  older: Parcel[] = [];
  /** The newest values that the peer has had no room for. */
  readonly held = new Map<string, Emitted>();
  /** The channels on which a frame waits for room. */
  readonly busy = { latest: false, realtime: false, schema: false };

  constructor(public connection?: Connection) {}
}

/** Fills and empties the outboxes of one server or client. */
export class RealtimeSender {
  readonly #outboxes = new Set<Outbox>();
  /** This turn's values for every outbox, and the outboxes that have others too. */
  #forAll: Emitted[] = [];
  readonly #filled: Outbox[] = [];
  readonly #unsettled = new Set<Outbox>();
  #round = 1;
  #cancelSettling: (() => void) | undefined;

  /** Encodes a value, for `add` or `packFrames`. */
  encode<T>(type: MessageType<T>, value: T): Emitted {
    return encodeEmitted(type, value, this.#round);
  }

  /** Makes an outbox, which is sent nothing that was added before. */
  open(connection?: Connection): Outbox {
    const outbox = new Outbox(connection);
    this.#flush();
    this.#outboxes.add(outbox);
    return outbox;
  }

  /** Sends an outbox nothing more. */
  close(outbox: Outbox): void {
    this.#outboxes.delete(outbox);
    this.attach(outbox, undefined);
  }

  /** Sends a value to one outbox, or to all, at the end of this turn. */
  add(value: Emitted, outbox?: Outbox): void {
    if (this.#forAll.length + this.#filled.length === 0) queueMicrotask(() => this.#flush());
    if (!outbox) {
      this.#forAll.push(value);
      for (const { fresh } of this.#filled) fresh!.push(value);
    } else if (outbox.fresh) outbox.fresh.push(value);
    else {
      outbox.fresh = [...this.#forAll, value];
      this.#filled.push(outbox);
    }
  }

  #flush(): void {
    const forAll = this.#forAll, filled = this.#filled.splice(0), common = new Parcel(forAll);
    this.#forAll = [];
    this.#round++;
    let parcel = common;
    for (const outbox of forAll.length > 0 ? this.#outboxes : filled) {
      const { fresh } = outbox;
      outbox.fresh = undefined;
      if (fresh && !isSameList(parcel.values, fresh)) parcel = new Parcel(fresh);
      this.#send(outbox, fresh ? parcel : common);
    }
  }

  /** Gives an outbox a new connection, or none. With none, it holds the newest values until it has one. */
  attach(outbox: Outbox, connection: Connection | undefined): void {
    const unsettled = new Parcel([...outbox.older, ...outbox.recent].flatMap(({ latest }) => [...latest.values()]));
    for (const [subject, value] of unsettled.latest) outbox.held.getOrInsert(subject, value);
    Object.assign(outbox, { connection, recent: [], older: [] });
    this.#unsettled.delete(outbox);
    if (this.#unsettled.size === 0) this.#cancelSettling = void this.#cancelSettling?.();
    this.#release(outbox);
  }

  #send(outbox: Outbox, parcel: Parcel): void {
    const { connection, busy, held } = outbox;
    if (connection && !busy.realtime) this.#transmit(outbox, "realtime", parcel.frames.realtime);
    if (parcel.latest.size === 0) return;
    if (!connection || busy.latest) return parcel.latest.forEach((value, subject) => held.set(subject, value));
    this.#transmit(outbox, "latest", parcel.frames.latest);
    outbox.recent.push(parcel);
    this.#unsettled.add(outbox);
    this.#cancelSettling ??= after(SETTLE_MS, () => this.#settle());
  }

  #release(outbox: Outbox): void {
    if (outbox.held.size === 0 || !outbox.connection || outbox.busy.latest) return;
    const parcel = new Parcel([...outbox.held.values()]);
    outbox.held.clear();
    this.#send(outbox, parcel);
  }

  #transmit(outbox: Outbox, channel: keyof Outbox["busy"], frames: readonly Uint8Array[]): void {
    if (frames.length === 0) return;
    let sent = TAKEN;
    for (let index = 0; index < frames.length; index++) {
      if (sent !== TAKEN) sent.catch(ignore);
      // Without keys of their own, frames that wait on `latest` would replace one another.
      sent = outbox.connection!.send(channel, frames[index], channel === "latest" ? { key: `${index}` } : undefined);
    }
    if (sent === TAKEN) return;
    const done = (): void => {
      outbox.busy[channel] = false;
      this.#release(outbox);
    };
    outbox.busy[channel] = true;
    sent.then(done, done);
  }

  #settle(): void {
    const finals = new Map<string, Parcel>();
    for (const outbox of this.#unsettled) {
      const { older, recent, busy } = outbox;
      const history = `${older.map(({ serial }) => serial)} ${recent.map(({ serial }) => serial)}`;
      const final = finals.getOrInsertComputed(history, () => unreplaced(older, recent));
      [outbox.older, outbox.recent] = [recent, []];
      if (final.latest.size > 0 && (busy.latest || busy.schema)) recent.unshift(final);
      else this.#transmit(outbox, "schema", final.frames.latest);
      if (recent.length === 0) this.#unsettled.delete(outbox);
    }
    this.#cancelSettling = this.#unsettled.size > 0 ? after(SETTLE_MS, () => this.#settle()) : undefined;
  }
}

function unreplaced(older: readonly Parcel[], recent: readonly Parcel[]): Parcel {
  const values = new Map<string, Emitted>();
  for (const { latest } of older) latest.forEach((value, subject) => values.set(subject, value));
  for (const { latest } of recent) if (values.size > 0) latest.forEach((_, subject) => values.delete(subject));
  return new Parcel([...values.values()]);
}

function isSameList(a: readonly Emitted[], b: readonly Emitted[]): boolean {
  if (a.length !== b.length) return false;
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index]) return false;
  return true;
}

function ignore(): void {}
