/** Hands realtime messages to their listeners. */

import { Listeners } from "../internal/listeners.ts";
import { checkValue, invalidOption, is } from "../internal/options.ts";
import { quoted } from "../internal/printable.ts";
import { checkMessageType, hashOf, type MessageType, unpackFrame } from "./realtime.ts";

const MAX_KEY_CHARS = 64;

/** The newest round that one link has brought for each subject. It forgets those that it has not heard of for longest. */
export class Rounds {
  #current = new Map<string | number, number>();
  #earlier = new Map<string | number, number>();

  constructor(readonly size: number) {}

  /** Notes a round, and says whether it is the newest. */
  advance(id: number, key: string, round: number): boolean {
    // Most types have no key, and a number is far quicker to look up than new text.
    const subject = key === "0" ? id : `${id} ${key.length > MAX_KEY_CHARS ? hashOf(key) : key}`;
    if (round <= (this.#current.get(subject) ?? this.#earlier.get(subject) ?? 0)) return false;
    if (this.#current.set(subject, round).size > this.size) [this.#earlier, this.#current] = [this.#current, new Map()];
    return true;
  }
}

/** The listeners of one server or client. `From` is what they are told of the sender. */
export class RealtimeListeners<From> {
  readonly #byId = new Map<number, { type: MessageType<unknown>; listeners: Listeners<[unknown, From]> }>();

  constructor(readonly onError: (error: unknown) => void) {}

  /** Tells a listener of each message of a type, until the result is disposed. */
  add<T>(type: MessageType<T>, listener: (value: T, from: From) => unknown): Disposable {
    checkMessageType(type);
    checkValue("listener", listener, is.function);
    let heard = this.#byId.get(type.id);
    if (heard?.listeners.size && heard.type !== type) {
      throw invalidOption(
        "message",
        `the declaration of ${quoted(heard.type.name)} that is in use, or have another name`,
      );
    }
    if (heard?.type !== type) heard = { type: type as MessageType<unknown>, listeners: new Listeners(this.onError) };
    this.#byId.set(type.id, heard);
    return heard.listeners.add(([value, from]) => listener(value as T, from));
  }

  /** Delivers a frame's messages, and says whether anything listens for them. It throws if they cannot be decoded. */
  deliver(frame: Uint8Array, rounds: Rounds, from: From): boolean {
    const { id, round, values } = unpackFrame(frame), heard = this.#byId.get(id);
    if (!heard?.listeners.size) return false;
    const { type, listeners } = heard;
    for (const bytes of values) {
      const { value } = type.codec.decode(bytes);
      if (round === 0 || rounds.advance(id, String(type.key(value)), round)) listeners.emit([value, from]);
    }
    return true;
  }
}
