/** How a Cultwire client says who it is. A server that authenticates answers its hello with a request for a token. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { message, optional, type Versioned } from "./shared_slots.ts";

/** Asks for the client's token. The server's hello follows once that has been accepted. */
export interface TokenRequestMessage extends Versioned<"cultwire.token_request.v0"> {}

/** Answers a request for a token. */
export interface TokenMessage extends Versioned<"cultwire.token.v0"> {
  /** The token, unless the client has none. */
  token?: string;
}

/** The wire form of a request for a token. */
export const TokenRequest: Codec<TokenRequestMessage> = message("cultwire.token_request.v0", {});

/** The wire form of a token. */
export const Token: Codec<TokenMessage> = message("cultwire.token.v0", { token: optional("token", c.string) });
