/** How a client's request reaches a service over CultNet. */

import * as c from "../../cache/codec/c.ts";
import { printable } from "../../internal/printable.ts";
import type { CultNetMessage } from "../../contracts/message.ts";
import type { OperationRequestMessage, OperationResponseMessage } from "../../contracts/messages/operation.ts";
import { OperationError } from "../../error/operation.ts";
import { RequestTimeoutError } from "../../error/request.ts";
import { codeOfUpstream } from "../../error/to_operation.ts";
import type { Client } from "../client/api.ts";
import type { Operation } from "./declaration.ts";
import { type AnswerFrame, type Carrier, checkFrame, errorFrame } from "./wire.ts";
import { unreadable } from "./outcome.ts";
import {
  BATCH_SCHEMA,
  CANCEL_SCHEMA,
  Failure,
  FAILURE_SCHEMA,
  FRAMES_SCHEMA,
  fromPayload,
  PAYLOAD_ENCODING,
  toPayload,
} from "./payloads.ts";

function failureFrame({ payload }: OperationResponseMessage): AnswerFrame {
  const { code, message, error } = fromPayload(Failure, payload).value;
  return error ? { error: JSON.parse(error) } : errorFrame(undefined, { code: codeOfUpstream(code), message });
}

function plainFrame({ output, responseSchema }: Operation, response: OperationResponseMessage): AnswerFrame {
  const { status, payloadSchema, payload, diagnostics } = response;
  if (payloadSchema !== responseSchema) throw new TypeError(`its payloadSchema is not ${responseSchema}`);
  if (status === "accepted") return { id: 1, data: Uint8Array.fromBase64(payload), fin: true };
  const { value } = fromPayload(output, payload);
  throw new OperationError("failed_precondition", printable([status, ...diagnostics].join(": ")), { cause: value });
}

function framesIn(response: CultNetMessage, plain: Operation | undefined): AnswerFrame[] {
  try {
    if (response.schemaVersion !== "cultnet.operation_response.v0") throw new TypeError("it is another message");
    if (response.payloadSchema === FAILURE_SCHEMA) return [failureFrame(response)];
    if (plain) return [plainFrame(plain, response)];
    if (response.payloadSchema !== FRAMES_SCHEMA) throw new TypeError(`its payloadSchema is not ${FRAMES_SCHEMA}`);
    return JSON.parse(fromPayload(c.string, response.payload).value).map(checkFrame);
  } catch (error) {
    throw error instanceof OperationError ? error : unreadable(error);
  }
}

/** Calls through a mesh client. */
export function cultNetCarrier(client: Pick<Client, "request" | "send">): Carrier {
  // The client's own ids start again on each connection, so a late cancel could hit another request.
  const prefix = `${crypto.randomUUID().slice(0, 8)}-`;
  let sent = 0;
  return async function* ({ service, batch, signal, timeoutMs, plain, targetRuntimeId }) {
    const [first] = batch.ops;
    const payload = plain ? (first.args as Uint8Array).toBase64() : toPayload(c.string, JSON.stringify(batch));
    const options = { signal, timeoutMs, messageId: plain ? first.key ?? crypto.randomUUID() : prefix + ++sent };
    let request: OperationRequestMessage | undefined;
    let response: CultNetMessage;
    try {
      response = await client.request((messageId) =>
        request = {
          schemaVersion: "cultnet.operation_request.v0",
          messageId,
          serviceId: service,
          operation: first.op,
          payloadSchema: plain?.requestSchema ?? BATCH_SCHEMA,
          payloadEncoding: PAYLOAD_ENCODING,
          payload,
          targetRuntimeId,
        }, options);
    } catch (error) {
      // A cancel that cannot be sent is not needed, since a lost link cancels too.
      if (request && !plain && (signal?.aborted || error instanceof RequestTimeoutError)) {
        client.send({ ...request, payloadSchema: CANCEL_SCHEMA, payload: "wA==" }).catch(() => {});
      }
      throw error;
    }
    for (const frame of framesIn(response, plain)) yield frame;
  };
}
