import { violation } from "../connection_end.ts";
import type { Greeting, LinkReader } from "./link_reader.ts";
import type { QuicLink } from "./runtime.ts";
import { QuicSession } from "./session.ts";

/** The end that a client comes back to. */
export class ServerSession extends QuicSession {
  readonly #byTicket: Map<string, ServerSession>;
  #ticket: string | undefined;

  /** It is in `byTicket` from its client's greeting until its end. */
  constructor(link: QuicLink, byTicket: Map<string, ServerSession>) {
    super(link);
    this.#byTicket = byTicket;
  }

  /** Goes on over a link whose greeting has shown this session's ticket. */
  resume(reader: LinkReader, { ticket, moves, report }: Greeting): void {
    // A later link has overtaken this one, and the client has left it.
    if (moves <= this.moves) return reader.link.abort();
    this.moveTo(reader, moves);
    this.greet(ticket);
    this.goOn(report);
  }

  protected onStop(): void {
    if (this.#ticket !== undefined) this.#byTicket.delete(this.#ticket);
  }

  protected onGreeting({ ticket }: Greeting): void {
    if (this.#ticket !== undefined || this.#byTicket.has(ticket.toHex())) throw violation("an unusable ticket");
    this.#byTicket.set(this.#ticket = ticket.toHex(), this);
    this.greet(ticket);
  }
}
