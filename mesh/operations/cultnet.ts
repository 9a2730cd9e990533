/** Serves operations as CultNet messages: our batches, and upstream's plain requests. */

import * as c from "../../cache/codec/c.ts";
import { quoted } from "../../internal/printable.ts";
import type { OperationRequestMessage, OperationResponseMessage } from "../../contracts/messages/operation.ts";
import { type ErrorObject, OperationError, toErrorObject } from "../../error/operation.ts";
import { TransportError } from "../../error/transport.ts";
import type { MessageService, ServiceSession } from "../message_service.ts";
import type { RunningCall } from "./call.ts";
import type { Operation } from "./declaration.ts";
import { type AnswerFrame, errorFrame, MIN_KEY_CHARS, resultOf } from "./wire.ts";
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

/** What a response says beside echoing its request. */
type Reply = Pick<OperationResponseMessage, "status" | "payloadSchema" | "payload" | "diagnostics">;

/** A request that upstream would not dispatch either, with its status and code for that. */
class Undispatched extends OperationError {
  constructor(readonly upstreamCode: string, message: string, readonly status = "invalid") {
    super(status === "invalid" ? "invalid_argument" : "unimplemented", message);
  }
}

function notRegistered({ serviceId, operation }: OperationRequestMessage): Undispatched {
  if (!serviceId.trim() || !operation.trim()) return new Undispatched("invalid-route", "The route is blank");
  const message = `${quoted(`${serviceId}/${operation}`)} is not served here`;
  return new Undispatched("operation-not-registered", message, "unsupported");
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

function plainReply({ responseSchema }: Operation, frame: AnswerFrame): Reply {
  if (frame.error) return failureReply(frame.error);
  const payload = (resultOf(frame) as Uint8Array).toBase64();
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
    sourceRuntimeId: undefined,
  });
}

/** Answers requests for services that a server lacks, as upstream does. It goes after the others. */
export const unregisteredOperations: MessageService = {
  versions: ["cultnet.operation_request.v0"],
  handle(message, session): void {
    const request = message as OperationRequestMessage;
    if (request.payloadSchema !== CANCEL_SCHEMA) send(session, request, failureReply(notRegistered(request)));
  },
};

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

function plan(settings: ServiceSettings, request: OperationRequestMessage, bytes: number): Step[] {
  if (bytes > settings.maxRequestBytes) throw tooLarge(settings);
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
  async handle(request: OperationRequestMessage, session: ServiceSession): Promise<void> {
    let underWay = this.#peers.get(session);
    if (!underWay) this.#peers.set(session, underWay = new PeerCalls(session.signal));
    if (request.payloadSchema === CANCEL_SCHEMA) return underWay.cancel(request.messageId);
    const isPlain = request.payloadSchema !== BATCH_SCHEMA;
    try {
      const calls = this.#start(request, session, underWay);
      const frames: AnswerFrame[] = [];
      if (calls.some(({ last }) => !last)) underWay.requests.set(calls, request.messageId);
      for (const call of calls) frames.push(call.last ?? await call.ended());
      underWay.requests.delete(calls);
      send(session, request, isPlain ? plainReply(calls[0].operation, frames[0]) : framesReply(frames));
    } catch (thrown) {
      const error = thrown instanceof TransportError && thrown.code === "frame_too_large"
        ? new OperationError("resource_exhausted", "The call ran, but its answer is larger than maxFrameBytes")
        : thrown;
      if (!(error instanceof OperationError)) throw error;
      send(session, request, isPlain ? failureReply(error) : framesReply([errorFrame(undefined, error)]));
    }
  }

  #start(request: OperationRequestMessage, { peer, signal }: ServiceSession, underWay: PeerCalls): RunningCall[] {
    if (signal.aborted) throw closing();
    const bytes = Math.floor(request.payload.length * 3 / 4) + request.messageId.length;
    const steps = plan(this.runner.settings, request, bytes);
    if (steps.some(({ route }) => route.operation.kind === "stream")) {
      throw new OperationError("unimplemented", "Streams are served over HTTP only");
    }
    // Ids as short as "1" repeat between callers, and one must never be given another's answer.
    const isShort = (steps[0].key?.length ?? MIN_KEY_CHARS) < MIN_KEY_CHARS;
    const keyScope = isShort ? request.sourceRuntimeId || peer.runtimeId || underWay.id : undefined;
    const form = request.payloadSchema === BATCH_SCHEMA ? "json" : "bytes";
    const calls = this.runner.admit(steps, { form, peer, keyScope }, bytes);
    this.runner.run(calls);
    return calls;
  }
}
