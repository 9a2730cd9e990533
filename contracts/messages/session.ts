/** The handshake with which a client checks that it has reached a Verse's authority. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { text } from "../write_rules.ts";
import { defaulted, type Exchange, message, messageId, optional } from "./shared_slots.ts";

/** What both messages say of the session. */
export interface SessionTerms {
  /** The Verse. */
  verseId: string;
  /** The authority that the client wants; in the answer, the one that it has reached. */
  authorityRuntimeId: string;
  /** What the connection is for, such as `cultmesh.documents.v1`. */
  protocolId: string;
  /** The generation of the route that was dialled. */
  routeGeneration: string;
  /** 32 fresh random bytes, in base64. */
  clientNonce: string;
}

/** Asks a server to show that it is an authority. */
export interface SessionOpenMessage extends Exchange<"cultmesh.session_open.v2">, SessionTerms {
  /** What the client calls itself. Nothing proves it. */
  sourceRuntimeId: string;
}

/** The answer, which may be a refusal. */
export interface SessionAcceptedMessage extends Exchange<"cultmesh.session_accepted.v2">, SessionTerms {
  /** Whether the server serves those terms. */
  accepted: boolean;
  /** The key that the route's certificate names, or empty. */
  providerKeyId: string;
  /** That key's signature of the request and the route's endpoint, or empty. */
  providerSignature: string;
  /** Why it was refused, such as `verse-not-served`. */
  error?: string;
}

// A blank member is refused with a code of its own, so it must be readable and can be echoed.
const terms = {
  verseId: defaulted("verseId", c.string, ""),
  authorityRuntimeId: defaulted("authorityRuntimeId", c.string, ""),
  protocolId: defaulted("protocolId", c.string, ""),
  routeGeneration: defaulted("routeGeneration", c.string, ""),
  clientNonce: defaulted("clientNonce", c.string, ""),
};

/** The wire form of the request. */
export const SessionOpen: Codec<SessionOpenMessage> = message("cultmesh.session_open.v2", {
  messageId,
  sourceRuntimeId: defaulted("sourceRuntimeId", c.string, ""),
  ...terms,
});

/** The wire form of the answer. */
export const SessionAccepted: Codec<SessionAcceptedMessage> = message("cultmesh.session_accepted.v2", {
  messageId,
  accepted: c.slot("accepted", c.bool),
  ...terms,
  providerKeyId: defaulted("providerKeyId", c.string, ""),
  providerSignature: defaulted("providerSignature", c.string, ""),
  error: optional("error", text),
});
