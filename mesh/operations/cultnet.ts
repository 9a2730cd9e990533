/** Serves operations as CultNet messages: our calls in bytes, our batches, and upstream's plain requests. */

import * as c from "../../cache/codec/c.ts";
import { quoted } from "../../internal/printable.ts";
import type {
  OperationCallMessage,
  OperationRequestMessage,
  OperationResponseMessage,
} from "../../contracts/messages/operation.ts";
import { type ErrorObject, OperationError, toErrorObject } from "../../error/operation.ts";
import { TransportError } from "../../error/transport.ts";
import type { MessageService, ServiceSession } from "../message_service.ts";
import type { RunningCall } from "./call.ts";
import type { Operation } from "./declaration.ts";
import { type AnswerFrame, errorFrame, isObject, MIN_KEY_CHARS, repack, resultOf } from "./wire.ts";
import { shapeFacts } from "./shape_facts.ts";
import type { HandledOperation, ServiceSettings } from "./handlers.ts";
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
import { invalid, parseBody, planBatch, planStep, type Step, tooLarge } from "./plan.ts";
import { closing, type Runner } from "./runner.ts";

/** A message that calls operations. */
export type OperationMessage = OperationRequestMessage | OperationCallMessage;

/** The versions of those messages. */
export const OPERATION_VERSIONS: readonly string[] = ["cultnet.operation_request.v0", "cultwire.operation_call.v1"];

/** What a response says beside echoing its request. */
type Reply = Pick<OperationResponseMessage, "status" | "payloadSchema" | "payload" | "diagnostics">;

/** A request that upstream would not dispatch either, with its status and code for that. */
class Undispatched extends OperationError {
  constructor(readonly upstreamCode: string, message: string, readonly status = "invalid") {
    super(
      status === "invalid" ? "invalid_argument" : status === "denied" ? "permission_denied" : "unimplemented",
      message,
    );
  }
}

function notRegistered({ serviceId, operation }: OperationRequestMessage): Undispatched {
  if (!serviceId.trim() || !operation.trim()) return new Undispatched("invalid-route", "The route is blank");
  const message = `${quoted(`${serviceId}/${operation}`)} is not served here`;
  return new Undispatched("operation-not-registered", message, "unsupported");
}

function wrongTarget({ targetRuntimeId }: OperationMessage, { runtimeId }: ServiceSession): Undispatched | undefined {
  if (targetRuntimeId === undefined || targetRuntimeId === runtimeId) return undefined;
  return new Undispatched("target-runtime-mismatch", `This runtime is not ${quoted(targetRuntimeId)}`, "denied");
}

function failureReply(failure: ErrorObject | OperationError): Reply {
  const error = toErrorObject(failure), { message } = error;
  const [status, code] = failure instanceof Undispatched
    ? [failure.status, failure.upstreamCode]
    : error.code === "internal"
    ? ["error", "handler-failed"]
    : ["rejected", error.type ?? error.code];
  const payload = toPayload(Failure, { code, message, error: JSON.stringify(error) });
  return { status, payloadSchema: FAILURE_SCHEMA, payload, diagnostics: [message] };
}

function plainReply({ output, responseSchema }: Operation, frame: AnswerFrame): Reply {
  if (frame.error) return failureReply(frame.error);
  const payload = (repack(output, resultOf(frame)!, "bytes") as Uint8Array).toBase64();
  const diagnostics = frame.errors?.map(({ path, code, type, message }) => `${path}: ${type ?? code}: ${message}`) ??
    [];
  return { status: "accepted", payloadSchema: responseSchema, payload, diagnostics };
}

function framesReply(frames: AnswerFrame[]): Reply {
  const status = frames.some(({ error }) => error) ? "rejected" : "accepted";
  const payload = toPayload(c.string, JSON.stringify(frames));
  return { status, payloadSchema: FRAMES_SCHEMA, payload, diagnostics: [] };
}

function send(session: ServiceSession, request: OperationRequestMessage, reply: Reply): void {
  session.send({
    schemaVersion: "cultnet.operation_response.v0",
    messageId: request.messageId,
    serviceId: request.serviceId,
    operation: request.operation,
    payloadEncoding: PAYLOAD_ENCODING,
    ...reply,
    sourceRuntimeId: session.runtimeId,
  });
}

/** Answers a call in bytes. With no frame, it asks for the call as a batch. */
function sendResult(session: ServiceSession, { messageId }: OperationCallMessage, answer?: AnswerFrame): void {
  const packed = answer && resultOf(answer), result = packed instanceof Uint8Array ? packed : undefined;
  const frame = JSON.stringify(result ? { ...answer, data: undefined, ok: undefined } : answer);
  session.send({ schemaVersion: "cultwire.operation_result.v1", messageId, frame, result });
}

/** Answers requests for services that a server lacks, as upstream does. It goes after the others. */
export const unregisteredOperations: MessageService = {
  versions: OPERATION_VERSIONS,
  handle(request: OperationMessage, session): void {
    if (request.schemaVersion === "cultwire.operation_call.v1") return sendResult(session, request);
    if (request.payloadSchema === CANCEL_SCHEMA) return;
    send(session, request, failureReply(wrongTarget(request, session) ?? notRegistered(request)));
  },
};

/** Plans a call in bytes, if both ends declare its operation alike. */
function planCall({ routes }: ServiceSettings, call: OperationCallMessage): Step[] | undefined {
  const op = parseBody(call.operation);
  if (!isObject(op)) throw invalid("operation", "expected an object");
  const route = routes.get(op.op as string);
  if (!route || shapeFacts(route.operation).digest !== call.shapes) return undefined;
  return [planStep(route, { ...op, args: call.input })];
}

function planPlain(route: HandledOperation, request: OperationRequestMessage): Step {
  const { requestSchema } = route.operation;
  if (!request.messageId.trim()) throw new Undispatched("missing-idempotency-key", "The messageId is blank");
  if (request.payloadSchema !== requestSchema) {
    throw new Undispatched("request-schema-mismatch", `The payloadSchema must be ${requestSchema}`);
  }
  try {
    // The stand-in passes the check of a key's length, which upstream does not have.
    const step = planStep(route, { args: Uint8Array.fromBase64(request.payload), key: "-".repeat(MIN_KEY_CHARS) });
    return { ...step, key: step.key && request.messageId };
  } catch (error) {
    const isNil = request.payload === "wA==";
    throw new Undispatched(isNil ? "request-payload-null" : "request-payload-invalid", (error as Error).message);
  }
}

function batchIn({ payload }: OperationRequestMessage): string {
  try {
    return fromPayload(c.string, payload).value;
  } catch {
    throw invalid("payload", "expected the base64 of a MessagePack string");
  }
}

function plan(settings: ServiceSettings, request: OperationMessage): Step[] | undefined {
  if (request.schemaVersion === "cultwire.operation_call.v1") return planCall(settings, request);
  if (request.payloadEncoding !== PAYLOAD_ENCODING) {
    throw new Undispatched("request-encoding-mismatch", `The payloadEncoding must be ${PAYLOAD_ENCODING}`);
  }
  if (request.payloadSchema === BATCH_SCHEMA) return planBatch(settings, parseBody(batchIn(request)));
  const route = settings.routes.get(request.operation);
  if (!route) throw notRegistered(request);
  return [planPlain(route, request)];
}

/** What one connection has under way. */
class PeerCalls {
  /** The scope of short keys from a peer that gives no name. */
  readonly id = crypto.randomUUID();
  /** Each request's calls, with its `messageId`. A repeat has the same id, so that cannot be the key. */
  readonly requests = new Map<readonly RunningCall[], string>();

  constructor(signal: AbortSignal) {
    signal.addEventListener("abort", () => {
      const reason = new OperationError("unavailable", "The connection is closing");
      for (const calls of this.requests.keys()) for (const call of calls) call.cutShort(reason);
    });
  }

  cancel(messageId: string): void {
    const reason = new OperationError("canceled", "The caller gave up");
    for (const [calls, id] of this.requests) if (id === messageId) calls.forEach((call) => call.cutShort(reason));
  }
}

/** A service's side of its CultNet connections. */
export class CultNetBinding {
  readonly #peers = new WeakMap<ServiceSession, PeerCalls>();

  constructor(readonly runner: Runner) {}

  /** Answers a request once all of its operations have ended. */
  async handle(request: OperationMessage, session: ServiceSession): Promise<void> {
    let underWay = this.#peers.get(session);
    if (!underWay) this.#peers.set(session, underWay = new PeerCalls(session.ended));
    if ("payloadSchema" in request && request.payloadSchema === CANCEL_SCHEMA) {
      return underWay.cancel(request.messageId);
    }
    let calls: RunningCall[] | undefined;
    try {
      calls = this.#start(request, session, underWay);
    } catch (error) {
      if (!(error instanceof OperationError)) throw error;
      return refuse(session, request, error);
    }
    if (!calls) return sendResult(session, request as OperationCallMessage);
    const frames: AnswerFrame[] = [];
    if (calls.some(({ last }) => !last)) underWay.requests.set(calls, request.messageId);
    for (const call of calls) frames.push(call.last ?? await call.ended());
    underWay.requests.delete(calls);
    try {
      if (request.schemaVersion === "cultwire.operation_call.v1") sendResult(session, request, frames[0]);
      else send(session, request, isBatch(request) ? framesReply(frames) : plainReply(calls[0].operation, frames[0]));
    } catch (error) {
      if (!(error instanceof TransportError && error.code === "frame_too_large")) throw error;
      const message = "The call ran, but its answer is larger than maxFrameBytes";
      refuse(session, request, new OperationError("resource_exhausted", message), { effect: "possible" });
    }
  }

  #start(request: OperationMessage, session: ServiceSession, underWay: PeerCalls): RunningCall[] | undefined {
    const { settings } = this.runner, { peer } = session;
    const refusal = session.signal.aborted ? closing() : wrongTarget(request, session);
    if (refusal) throw refusal;
    const bytes = request.messageId.length +
      ("input" in request
        ? request.input.length + request.operation.length
        : Math.floor(request.payload.length * 3 / 4));
    if (bytes > settings.maxRequestBytes) throw tooLarge(settings);
    const steps = plan(settings, request);
    if (!steps) return undefined;
    if (steps.some(({ route }) => route.operation.kind === "stream")) {
      throw new OperationError("unimplemented", "Streams are served over HTTP only");
    }
    // Ids as short as "1" repeat between callers, and one must never be given another's answer.
    const isShort = (steps[0].key?.length ?? MIN_KEY_CHARS) < MIN_KEY_CHARS;
    const keyScope = isShort
      ? (request as OperationRequestMessage).sourceRuntimeId || peer.runtimeId || underWay.id
      : undefined;
    const calls = this.runner.admit(steps, { form: isBatch(request) ? "json" : "bytes", peer, keyScope }, bytes);
    this.runner.run(calls);
    return calls;
  }
}

function isBatch(request: OperationMessage): boolean {
  return "payloadSchema" in request && request.payloadSchema === BATCH_SCHEMA;
}

/** Fails a request as a whole. */
function refuse(
  session: ServiceSession,
  request: OperationMessage,
  error: OperationError,
  meta?: AnswerFrame["meta"],
): void {
  const frame = { ...errorFrame(undefined, error), meta };
  if (request.schemaVersion === "cultwire.operation_call.v1") sendResult(session, request, frame);
  else send(session, request, isBatch(request) ? framesReply([frame]) : failureReply(error));
}
