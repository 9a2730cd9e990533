import { type CultNetMessage, encodeCultNetMessage } from "../../contracts/message.ts";
import { silent } from "../../transport/connection_end.ts";
import type { Limits } from "../../transport/options.ts";
import type { ClientLink } from "./link.ts";

const CHECKS_PER_TIMEOUT = 4;
const PROBE_ID = "cultwire.probe";

/**
 * Notices a frozen server on a stream without pings: plain TCP, or a browser's WebSocket to upstream. A quiet server is
 * asked for an empty part of its schema catalog, which every runtime can decode.
 *
 * Some never answer that, and some answer in order behind a slow request. So silence ends the link only once the
 * requests from before the probe are over, and only if a probe has been answered or a request has run out of time.
 */
export class LivenessProbe {
  #hasAnswered = false;
  #heardBytes = 0;
  #silentChecks = 0;
  /** The state of the requests when the unanswered probe was sent. */
  #asked: { sent: number; expired: number } | undefined;
  #timer: ReturnType<typeof setInterval> | undefined;

  /** Watches until the link ends, or gets pings of its own. */
  start(link: ClientLink, limits: Limits): void {
    if (link.connection.hasChannels) return;
    this.#timer = setInterval(() => this.#check(link, limits), Math.ceil(limits.idleTimeoutMs / CHECKS_PER_TIMEOUT));
    void link.receiving.then(() => clearInterval(this.#timer));
  }

  /** Says whether a message is a probe's answer. */
  takes(message: CultNetMessage): boolean {
    if (!("messageId" in message) || message.messageId !== PROBE_ID) return false;
    this.#asked = undefined;
    return this.#hasAnswered = true;
  }

  #check(link: ClientLink, limits: Limits): void {
    const { connection, requests } = link, { bytesReceived } = connection.stats, asked = this.#asked;
    const hasHeard = bytesReceived > this.#heardBytes;
    this.#heardBytes = bytesReceived;
    this.#silentChecks = hasHeard ? 0 : this.#silentChecks + 1;
    const isOverdue = asked && !requests.waitsForAnyOf(asked.sent);
    if (connection.hasChannels || (hasHeard && isOverdue && !this.#hasAnswered)) return clearInterval(this.#timer);
    if (hasHeard) return;
    if (!asked) {
      this.#asked = { ...requests.counts };
      const probe = { schemaVersion: "cultnet.schema_catalog_request.v0", messageId: PROBE_ID } as const;
      void connection.send(
        "schema",
        encodeCultNetMessage({ ...probe, schemaIds: [PROBE_ID], includeSchemaJson: false }),
      );
    } else if (this.#silentChecks >= CHECKS_PER_TIMEOUT && isOverdue) {
      if (!this.#hasAnswered && requests.counts.expired === asked.expired) return;
      link.ending = silent(limits);
      connection.abort();
    }
  }
}
