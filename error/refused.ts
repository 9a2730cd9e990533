import type { AnyObject } from "../cache/codec/mod.ts";
import type { KnownRefusal, RoutingHint } from "../contracts/mod.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";
import { messageInvalid } from "./refusals.ts";

/** A code for what CultNet's registry leaves null. Only a Cultwire client is sent one, since some others fail on it. */
export type CultwireRefusalCode =
  /** `canRead` does not allow it. Nothing says whether the record exists. */
  | "read_not_authorized"
  /** `canWrite` does not allow it. */
  | "write_not_authorized"
  /** The stored record holds something that the writer's build does not know. */
  | "would_drop_slots"
  /** The stored record holds something that the server's build does not know. */
  | "read_only"
  /** The record is not at the version that `ifVersion` names. */
  | "version_conflict"
  /** The key belongs to another type, or a global has its one record already. */
  | "key_conflict"
  /** Another record has the value of a unique index. */
  | "index_conflict"
  /** The write reached the store too late, and could have overtaken a newer one. */
  | "write_expired"
  /** The server is closing, and did not make the write. A client that reconnects sends it again. */
  | "shutting_down"
  /** One of the server's limits was reached. */
  | "limit_reached"
  /** The connection took too long to authenticate, or too many logins from its address have failed. */
  | "login_limit_reached"
  /** `authenticate` refused the connection. The client does not dial again. */
  | "unauthenticated"
  /** The host ended the connection with `peer.close`. The client does not dial again. */
  | "dismissed";

/** Thrown on a server to refuse a request for the peer's own reasons. Its text is sent to the peer. */
export class Refused extends CultwireError<KnownRefusal["code"] | CultwireRefusalCode | "refused"> {
  static {
    nameErrorClass(this, "Refused");
  }

  /** Always `"Refused"`. */
  declare readonly name: "Refused";
  /** The registry code and its details, if one applies. */
  readonly refusal: KnownRefusal | undefined;
  /** Where the peer should ask instead. */
  readonly routingHint: RoutingHint | undefined;
  /** The details of a code from outside the registry. */
  declare readonly details?: AnyObject;

  /** Makes a refusal whose text must be safe for the peer to read. */
  constructor(text: string, refusal?: KnownRefusal | CultwireRefusalCode, routingHint?: RoutingHint) {
    super(typeof refusal === "string" ? refusal : refusal?.code ?? "refused", text);
    this.refusal = typeof refusal === "string" ? undefined : refusal;
    this.routingHint = routingHint;
  }
}

/** The refusal of a request for one of its fields. */
export function invalidField(field: string, text: string): Refused {
  return new Refused(text, messageInvalid({ field }));
}
