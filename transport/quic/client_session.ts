import { type Greeting, LinkReader, TICKET_BYTES } from "./link_reader.ts";
import type { QuicLink } from "./runtime.ts";
import { QuicSession } from "./session.ts";

/**
 * How many ticks a client goes without an answer before it tries another link. It is longer after slow answers, so that
 * a crowd does not add its handshakes to a server that is merely busy.
 */
const PATIENCE = { minTicks: 4, maxTicks: 24, timesSlowest: 3, decay: 0.9 };

/** The end that notices silence, and opens another link. */
export class ClientSession extends QuicSession {
  readonly #ticket = crypto.getRandomValues(new Uint8Array(TICKET_BYTES));
  readonly #redial: (signal: AbortSignal) => Promise<QuicLink>;
  #redialling: AbortController | undefined;
  /** Until the server has greeted, it may not have the ticket, and would turn another link away. */
  #isKnown = false;
  /** Undefined while nothing has been sent since the server was last heard. */
  #unansweredTicks: number | undefined;
  #patienceTicks = PATIENCE.minTicks;

  constructor(link: QuicLink, redial: (signal: AbortSignal) => Promise<QuicLink>) {
    super(link);
    this.#redial = redial;
    this.greet(this.#ticket);
  }

  protected override onSent(): void {
    this.#unansweredTicks ??= 0;
    this.arrangeTick();
  }

  protected override onHeard(): void {
    if (this.#unansweredTicks === undefined) return;
    const wanted = Math.max(this.#unansweredTicks * PATIENCE.timesSlowest, this.#patienceTicks * PATIENCE.decay);
    this.#patienceTicks = Math.min(Math.max(wanted, PATIENCE.minTicks), PATIENCE.maxTicks);
    this.#unansweredTicks = undefined;
    this.#redialling?.abort();
  }

  protected onStop(): void {
    this.#redialling?.abort();
  }

  protected onGreeting({ report }: Greeting): void {
    this.#isKnown = true;
    this.goOn(report);
  }

  protected override tick(): void {
    if (this.#unansweredTicks !== undefined) {
      this.events.onSilence();
      this.arrangeTick();
      const isOverdue = ++this.#unansweredTicks >= this.#patienceTicks;
      if (isOverdue && this.#isKnown && !this.#redialling) void this.#tryAnotherLink();
    }
    super.tick();
  }

  async #tryAnotherLink(): Promise<void> {
    const { signal } = this.#redialling = new AbortController();
    const link = await this.#redial(signal).catch(() => {});
    this.#redialling = undefined;
    if (signal.aborted) return link?.abort();
    this.#unansweredTicks = 0;
    if (!link) return;
    this.moveTo(new LinkReader(link), this.moves + 1);
    this.greet(this.#ticket);
  }
}
