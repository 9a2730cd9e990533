/** Compare-and-set from a client. */

import type { AnyDocument } from "../../cache/document.ts";
import type { VersionResponseMessage } from "../../contracts/messages/documents.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { backoffMs, sleep } from "../../internal/timers.ts";
import { lists } from "../identity.ts";
import { beforeDeadline, type Deadline } from "../deadline.ts";
import { type BuildRequest, expectAnswer } from "./link.ts";
import type { LinkKeeper } from "./link_keeper.ts";
import { helloOf, noVersions } from "./write_router.ts";

/** Reads a record and its version together. */
export async function readVersioned(
  keeper: LinkKeeper,
  { schemaId, name: schemaName }: AnyDocument,
  recordKey: string,
  deadline: Deadline,
): Promise<VersionResponseMessage> {
  const build: BuildRequest = (messageId, link) => {
    if (!lists(link.peerHello, "cultwire.version_request.v0")) throw noVersions();
    return { schemaVersion: "cultwire.version_request.v0", messageId, schemaId, schemaName, recordKey };
  };
  return expectAnswer(
    await keeper.read(build, deadline, (link) => helloOf(link, true)),
    "cultwire.version_response.v0",
  );
}

/** Runs one client's updates of a key in turn, since together they would only spoil each other's attempts. */
export class Updates {
  readonly #latest = new Map<string, Promise<unknown>>();

  /** Repeats `attempt` for as long as it is refused with `version_conflict` and there is time. */
  run<T>(key: string, deadline: Deadline, attempt: () => Promise<T>): Promise<T> {
    const earlier = this.#latest.get(key);
    const start = (): Promise<T> => untilNoConflict(deadline, attempt);
    const update = earlier ? beforeDeadline(deadline, earlier).then(start) : start();
    const ended = Promise.allSettled([earlier, update]).then(() => {
      if (this.#latest.get(key) === ended) this.#latest.delete(key);
    });
    this.#latest.set(key, ended);
    return update;
  }
}

async function untilNoConflict<T>(deadline: Deadline, attempt: () => Promise<T>): Promise<T> {
  for (let conflicts = 1;; conflicts++) {
    const startedAt = performance.now();
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof CultNetPeerError && error.code === "version_conflict")) throw error;
      // Rivals collide for as long as an attempt takes, so that is the measure of the pause.
      const tookMs = performance.now() - startedAt, pauseMs = backoffMs(conflicts, tookMs, 16 * tookMs) * Math.random();
      if (performance.now() + pauseMs + 2 * tookMs > deadline.dueAt) throw error;
      await sleep(pauseMs, deadline.signal);
    }
  }
}
