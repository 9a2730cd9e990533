/** Calls of a service's operations, and their answers. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { defaulted, type Exchange, message, messageId, optional, type Versioned } from "./shared_slots.ts";
import { text } from "../write_rules.ts";

/** Calls an operation. */
export interface OperationRequestMessage extends Versioned<"cultnet.operation_request.v0"> {
  /** The id that the answer echoes, and the idempotency key. */
  messageId: string;
  /** The service that has the operation. */
  serviceId: string;
  /** The operation's name. */
  operation: string;
  /** The schema of the payload. */
  payloadSchema: string;
  /** How `payload` is written. Upstream serves only `messagepack-base64`. */
  payloadEncoding: string;
  /** MessagePack, as standard base64. */
  payload: string;
  /** Who says that it is calling. */
  sourceRuntimeId?: string;
  /** The runtime that the call is meant for. */
  targetRuntimeId?: string;
}

/** The outcome of a call. */
export interface OperationResponseMessage extends Exchange<"cultnet.operation_response.v0"> {
  /** The request's service, echoed even if blank. */
  serviceId: string;
  /** The request's operation, echoed even if blank. */
  operation: string;
  /** The handler's choice, usually `accepted` or `rejected`; or `unsupported`, `invalid` or `error`. */
  status: string;
  /** The schema of the payload. */
  payloadSchema: string;
  /** How `payload` is written. Upstream serves only `messagepack-base64`. */
  payloadEncoding: string;
  /** MessagePack, as standard base64. */
  payload: string;
  /** Remarks for people. */
  diagnostics: string[];
  /** Who answered. */
  sourceRuntimeId?: string;
}

/** Calls one operation with its codec's bytes. Only a server that lists this version in hello is sent it. */
export interface OperationCallMessage extends Exchange<"cultwire.operation_call.v1"> {
  /** The service that has the operation. */
  serviceId: string;
  /** The JSON of the operation as a batch would hold it, without `args`. */
  operation: string;
  /** The digest of the input's and the output's declarations. */
  shapes: string;
  /** The input. */
  input: Uint8Array;
  /** The runtime that the call is meant for. */
  targetRuntimeId?: string;
}

/** The answer to a call in bytes. */
export interface OperationResultMessage extends Exchange<"cultwire.operation_result.v1"> {
  /** The JSON of the frame. Without it nothing ran, and the call must be sent as a batch. */
  frame?: string;
  /** The frame's result, unless that is in the JSON. */
  result?: Uint8Array;
}

/** The wire form of a call in bytes. */
export const OperationCall: Codec<OperationCallMessage> = message("cultwire.operation_call.v1", {
  messageId,
  serviceId: c.slot("serviceId", c.string),
  operation: c.slot("operation", c.string),
  shapes: c.slot("shapes", c.string),
  input: c.slot("input", c.bytes),
  targetRuntimeId: optional("targetRuntimeId", text),
});

/** The wire form of its answer. */
export const OperationResult: Codec<OperationResultMessage> = message("cultwire.operation_result.v1", {
  messageId,
  frame: optional("frame", c.string),
  result: optional("result", c.bytes),
});

/** The wire form of a call. */
export const OperationRequest: Codec<OperationRequestMessage> = message("cultnet.operation_request.v0", {
  messageId,
  serviceId: c.slot("serviceId", text),
  operation: c.slot("operation", text),
  payloadSchema: c.slot("payloadSchema", text),
  payloadEncoding: defaulted("payloadEncoding", c.string, "messagepack-base64"),
  payload: c.slot("payload", c.string),
  sourceRuntimeId: optional("sourceRuntimeId", text),
  targetRuntimeId: optional("targetRuntimeId", text),
});

/** The wire form of a call's answer. */
export const OperationResponse: Codec<OperationResponseMessage> = message("cultnet.operation_response.v0", {
  messageId,
  serviceId: c.slot("serviceId", c.string),
  operation: c.slot("operation", c.string),
  status: c.slot("status", text),
  payloadSchema: c.slot("payloadSchema", text),
  payloadEncoding: defaulted("payloadEncoding", c.string, "messagepack-base64"),
  payload: c.slot("payload", c.string),
  diagnostics: defaulted("diagnostics", c.list(c.string), []),
  sourceRuntimeId: optional("sourceRuntimeId", text),
});
