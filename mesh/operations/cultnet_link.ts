/** How a client's request reaches a service over CultNet. */

import * as c from "../../cache/codec/c.ts";
import { printable } from "../../internal/printable.ts";
import type { CultNetMessage } from "../../contracts/message.ts";
import type {
  OperationCallMessage,
  OperationRequestMessage,
  OperationResponseMessage,
} from "../../contracts/messages/operation.ts";
import { OperationError } from "../../error/operation.ts";
import { CultNetPeerError, RequestTimeoutError } from "../../error/request.ts";
import { codeOfUpstream } from "../../error/to_operation.ts";
import { lists } from "../identity.ts";
import type { Client, ServerFacts } from "../client/api.ts";
import type { Operation } from "./declaration.ts";
import { type AnswerFrame, type Attempt, type Carrier, checkFrame, errorFrame, repack } from "./wire.ts";
import { shapeFacts } from "./shape_facts.ts";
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
  if (payloadSchema === FAILURE_SCHEMA) return { ...failureFrame(response), id: 1 };
  if (payloadSchema !== responseSchema) throw new TypeError(`its payloadSchema is not ${responseSchema}`);
  if (status === "accepted") return { id: 1, data: Uint8Array.fromBase64(payload), fin: true };
  const { value } = fromPayload(output, payload);
  throw new OperationError("failed_precondition", printable([status, ...diagnostics].join(": ")), { cause: value });
}

/** The frames of an answer, or undefined if the server asks for the call as a batch. */
function framesIn(response: CultNetMessage, request: Sent, attempt: Attempt): AnswerFrame[] | undefined {
  try {
    if (response.schemaVersion === "cultwire.operation_result.v1") {
      const { frame, result } = response;
      return frame === undefined ? undefined : [{ data: result, ...checkFrame(JSON.parse(frame)) }];
    }
    if (response.schemaVersion !== "cultnet.operation_response.v0") throw new TypeError("it is another message");
    if (request.authority !== undefined && response.sourceRuntimeId !== request.authority) {
      throw new TypeError("it is not from the authority that was dialled");
    }
    if (request.isPlain) return [plainFrame(attempt.single!, response)];
    if (response.payloadSchema === FAILURE_SCHEMA) return [failureFrame(response)];
    if (response.payloadSchema !== FRAMES_SCHEMA) throw new TypeError(`its payloadSchema is not ${FRAMES_SCHEMA}`);
    return JSON.parse(fromPayload(c.string, response.payload).value).map(checkFrame);
  } catch (error) {
    if (!(error instanceof OperationError)) throw unreadable(error);
    attempt.mayHaveRun = false;
    throw error;
  }
}

/** How a request was sent. */
interface Sent {
  readonly hello: object | undefined;
  readonly authority: string | undefined;
  readonly isPlain: boolean;
}

function requestOf(
  attempt: Attempt,
  messageId: string,
  payloadSchema: string,
  payload: string,
): OperationRequestMessage {
  const { service: serviceId, batch, targetRuntimeId } = attempt;
  return {
    schemaVersion: "cultnet.operation_request.v0",
    messageId,
    serviceId,
    operation: batch.ops[0].op,
    payloadSchema,
    payloadEncoding: PAYLOAD_ENCODING,
    payload,
    targetRuntimeId,
  };
}

function batchRequest(attempt: Attempt, messageId: string): OperationRequestMessage {
  const { batch, single } = attempt;
  const ops = single ? [{ ...batch.ops[0], args: repack(single.input, batch.ops[0].args!, "json") }] : batch.ops;
  return requestOf(attempt, messageId, BATCH_SCHEMA, toPayload(c.string, JSON.stringify({ ...batch, ops })));
}

function callInBytes({ service, batch, single, targetRuntimeId }: Attempt, messageId: string): OperationCallMessage {
  const { op, args, key, repeat, ifVersion } = batch.ops[0];
  return {
    schemaVersion: "cultwire.operation_call.v1",
    messageId,
    serviceId: service,
    operation: JSON.stringify({ op, key, repeat, ifVersion, deadline: batch.meta?.deadline }),
    shapes: shapeFacts(single!).digest,
    input: args as Uint8Array,
    targetRuntimeId,
  };
}

/** What operations need of a mesh client. */
export type MeshTarget = Pick<Client, "request" | "send"> & Partial<Pick<Client, "isUpstreamAuthority">>;

/** Calls through a mesh client. */
export function cultNetCarrier(client: MeshTarget): Carrier {
  // The client's own ids start again on each connection, so a late cancel could hit another request.
  const prefix = `${crypto.randomUUID().slice(0, 8)}-`;
  let count = 0;
  /** The operations that a server declares otherwise, each with the hello of that connection. */
  const declaredOtherwise = new WeakMap<Operation, object | undefined>();

  async function exchange(attempt: Attempt): Promise<AnswerFrame[]> {
    const { batch: { ops: [first] }, single, signal, timeoutMs } = attempt;
    const canBePlain = single !== undefined && first.ifVersion === undefined && !first.repeat;
    const isPlain = attempt.plain ?? (canBePlain && client.isUpstreamAuthority === true);
    let sent: Sent | undefined;
    function build(messageId: string, server?: ServerFacts): CultNetMessage {
      const hello = server?.peerHello, authority = server?.authorityRuntimeId;
      const takesBytes = single && lists(hello, "cultwire.operation_call.v1") &&
        declaredOtherwise.get(single) !== hello;
      const request = isPlain
        ? requestOf(attempt, messageId, single!.requestSchema, (first.args as Uint8Array).toBase64())
        : takesBytes
        ? callInBytes(attempt, messageId)
        : batchRequest(attempt, messageId);
      request.targetRuntimeId ??= authority;
      sent = { hello, authority, isPlain };
      attempt.mayHaveRun = true;
      return request;
    }

    const messageId = isPlain ? first.key ?? crypto.randomUUID() : prefix + ++count;
    let response: CultNetMessage;
    try {
      response = await client.request(build, { signal, timeoutMs, messageId });
    } catch (error) {
      if (error instanceof CultNetPeerError && error.response.code !== null) attempt.mayHaveRun = false;
      // A cancel that cannot be sent is not needed, since a lost link cancels too.
      if (sent && !sent.isPlain && (signal?.aborted || error instanceof RequestTimeoutError)) {
        client.send(requestOf(attempt, messageId, CANCEL_SCHEMA, "wA==")).catch(() => {});
      }
      throw error;
    }
    const frames = framesIn(response, sent!, attempt);
    if (frames) return frames;
    if (!single || !sent!.hello) throw unreadable(new TypeError("it has no frame"));
    attempt.mayHaveRun = false;
    declaredOtherwise.set(single, sent!.hello);
    return await exchange(attempt);
  }

  return exchange;
}
