import type { KnownRefusal } from "../contracts/messages/refusal.ts";
import type { RoutingHint } from "../contracts/messages/routing.ts";
import { messageInvalid } from "./refusals.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";

/** Thrown on a server to refuse a request for the peer's own reasons. Its text is sent to the peer. */
export class Refused extends CultwireError<KnownRefusal["code"] | "refused"> {
  static {
    nameErrorClass(this, "Refused");
  }

  /** Always `"Refused"`. */
  declare readonly name: "Refused";
  /** The registry code and its details, if one applies. */
  readonly refusal: KnownRefusal | undefined;
  /** Where the peer should ask instead. */
  readonly routingHint: RoutingHint | undefined;

  /** Makes a refusal whose text must be safe for the peer to read. */
  constructor(text: string, refusal?: KnownRefusal, routingHint?: RoutingHint) {
    super(refusal?.code ?? "refused", text);
    this.refusal = refusal;
    this.routingHint = routingHint;
  }
}

/** The refusal of a request for one of its fields. */
export function invalidField(field: string, text: string): Refused {
  return new Refused(text, messageInvalid({ field }));
}
