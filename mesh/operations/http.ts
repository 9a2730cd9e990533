/** Serves operations over HTTP. */

import { Buffer } from "node:buffer";
import { httpStatusOf } from "../../error/operation_codes.ts";
import { type ErrorObject, OperationError, toErrorObject } from "../../error/operation.ts";
import { toProblemDetails } from "../../error/problem_details.ts";
import { checkOptions, is, OptionError, rule, type Rules } from "../../internal/options.ts";
import { type AnswerFrame, mediaTypeOf } from "./wire.ts";
import type { HandledOperation, ServiceSettings } from "./handlers.ts";
import { FrameStream, HttpCaller } from "./http_callers.ts";
import { invalid, parseBody, planBatch, planStep, type Step, tooLarge } from "./plan.ts";
import type { Runner } from "./runner.ts";

/** Options of a service's HTTP handler. */
export interface HttpHandlerOptions {
  /**
   * Serves anyone who can reach the server. A handler cannot tell which address it is served on, so it needs either
   * this or the service's `authorize` hook.
   *
   * @default {false}
   */
  readonly public?: boolean;
  /** The web pages that may call it, such as `https://shop.example`. A request from any other is refused. */
  readonly origins?: readonly string[];
  /**
   * The `WWW-Authenticate` header of a 401, which tells the caller how to sign in.
   *
   * @default {"Bearer"}
   */
  readonly challenge?: string;
}

/** What `Bun.serve` gives a handler beside the request. */
interface Host {
  timeout?(request: Request, seconds: number): void;
}

/** What one handler answers with. */
interface Mount {
  readonly runner: Runner;
  readonly challenge: string;
}

/** What a URL names: one operation, the whole service, or nothing. */
type Target = HandledOperation | "batch" | undefined;

const PROBLEM_TYPE = "application/problem+json";
const MAX_KNOWN_URLS = 256;
const ENTITY_TAG = /^"(?!\*")([^"]*)"$|^(?!W\/)([^",*]+|\*)$/;
const [utf8, strictUtf8] = [false, true].map((fatal) => new TextDecoder("utf-8", { fatal }));

const RULES: Rules<HttpHandlerOptions> = {
  public: is.boolean,
  challenge: rule("a header's value", (value) => typeof value === "string" && /^\w[ -~]*$/.test(value)),
  origins: is.list(rule('an origin such as "https://shop.example"', (url) => URL.parse(String(url))?.origin === url)),
};

const FAULTS = {
  path: { name: "not_found", status: 404 },
  method: { name: "method_not_allowed", status: 405 },
  size: { name: "payload_too_large", status: 413 },
  type: { name: "unsupported_media_type", status: 415 },
};

function problem(error: ErrorObject | OperationError, fault?: (typeof FAULTS)["path"]): Response {
  const details = toProblemDetails(toErrorObject(error), fault);
  const { status } = details;
  const headers = new Headers({ "Content-Type": PROBLEM_TYPE, "Cache-Control": "no-store" });
  if (status === 405) headers.set("Allow", "POST");
  if (status === 503 || details.retryable) headers.set("Retry-After", "1");
  return new Response(JSON.stringify(details), { status, headers });
}

/** Reads a body of no stated length, or gives undefined as soon as it passes `limit`. */
async function readUpTo(body: ReadableStream<Uint8Array> | null, limit: number): Promise<Uint8Array | undefined> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of body ?? []) {
    if ((limit -= chunk.length) < 0) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function textOf(body: Uint8Array | ArrayBuffer): string {
  try {
    // Deno's strict decoder is much the slower, and any fault leaves a U+FFFD.
    const text = utf8.decode(body);
    return text.includes("\ufffd") ? strictUtf8.decode(body) : text;
  } catch {
    throw invalid("body", "expected UTF-8");
  }
}

function deadlineIn(headers: Headers): number | undefined {
  const text = headers.get("rayfold-deadline");
  return text === null ? undefined : /^\d+$/.test(text) ? Number(text) : NaN;
}

function versionIn(headers: Headers): string | null | undefined {
  const [match, noneMatch] = [headers.get("if-match"), headers.get("if-none-match")];
  if (noneMatch === "*" && match === null) return null;
  if (noneMatch !== null) throw invalid("If-None-Match", "expected *, and no If-Match");
  if (match === null) return undefined;
  const tag = ENTITY_TAG.exec(match);
  if (!tag) throw invalid("If-Match", "expected one version, or *");
  return tag[1] ?? tag[2];
}

function planRoute(route: HandledOperation, headers: Headers, body: string): Step {
  const isCommand = route.operation.kind === "command";
  return planStep(route, {
    args: body.length === 0 ? {} : parseBody(body),
    key: isCommand ? headers.get("idempotency-key") : undefined,
    ifVersion: isCommand ? versionIn(headers) : undefined,
    deadline: deadlineIn(headers),
  });
}

function planEnvelope({ settings }: Runner, headers: Headers, body: string): Step[] {
  // Passing over a condition would make the write unconditional.
  if (versionIn(headers) !== undefined) throw invalid("If-Match", "in a batch, give each operation its ifVersion");
  return planBatch(settings, parseBody(body), deadlineIn(headers));
}

function singleResponse(frame: AnswerFrame, headers: Headers): Response {
  if (!frame.error) return Response.json(frame);
  if (headers.get("accept")?.includes(PROBLEM_TYPE)) return problem(frame.error);
  return Response.json(frame, { status: httpStatusOf(frame.error) });
}

/** Makes a function that tells what a URL ends in. It remembers, since parsing is a quarter of a small call's cost. */
function createRouter({ id, routes }: ServiceSettings): (url: string) => Target {
  const known = new Map<string, Target>();
  return (url) => {
    let target = known.get(url);
    if (target) return target;
    const [parent, name] = url.split("?", 1)[0].split("/").slice(-2);
    target = (parent === id && routes.get(name)) || (name === id ? "batch" : undefined);
    if (known.size >= MAX_KNOWN_URLS) known.clear();
    if (target) known.set(url, target);
    return target;
  };
}

async function answer({ runner, challenge }: Mount, route: Target, request: Request, host?: Host): Promise<Response> {
  const { settings } = runner, { headers } = request;
  if (!route) return problem({ code: "unimplemented", message: "No operation is served at this path" }, FAULTS.path);
  if (request.method !== "POST") return problem(invalid("method", "expected POST"), FAULTS.method);
  const type = mediaTypeOf(headers.get("content-type"));
  if (type !== "application/json" && type !== "application/rayfold+json") {
    return problem(invalid("Content-Type", "expected application/json"), FAULTS.type);
  }
  const length = Number(headers.get("content-length") ?? NaN), limit = settings.maxRequestBytes;
  let bytes: Uint8Array | ArrayBuffer | undefined;
  try {
    if (!(length > limit)) bytes = await (length >= 0 ? request.arrayBuffer() : readUpTo(request.body, limit));
  } catch {
    return problem(invalid("body", "it could not be read to its end"));
  }
  if (bytes === undefined || bytes.byteLength > limit) return problem(tooLarge(settings), FAULTS.size);
  try {
    const body = textOf(bytes);
    const steps = route === "batch" ? planEnvelope(runner, headers, body) : [planRoute(route, headers, body)];
    const isSingle = steps.length === 1 && steps[0].route.operation.kind !== "stream" &&
      (route !== "batch" || /application\/(problem\+)?json/.test(headers.get("accept") ?? ""));
    const caller = isSingle ? new HttpCaller(request) : new FrameStream(request);
    runner.run(caller.calls = runner.admit(steps, caller, bytes.byteLength));
    if (caller instanceof FrameStream) return caller.response();
    // Bun would drop the connection, and the answer with it, after ten silent seconds.
    if (!caller.calls[0].last) host?.timeout?.(request, 0);
    const frame = caller.calls[0].last ?? await caller.calls[0].ended(), response = singleResponse(frame, headers);
    if (frame.error?.code === "unauthenticated") response.headers.set("WWW-Authenticate", challenge);
    return response;
  } catch (error) {
    if (error instanceof OperationError) return problem(error);
    throw error;
  }
}

async function answerPage(
  mount: Mount,
  route: Target,
  request: Request,
  origin: string,
  host?: Host,
): Promise<Response> {
  const preflight = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": request.headers.get("access-control-request-headers") ?? "content-type",
    "Access-Control-Max-Age": "600",
  };
  const response = request.method === "OPTIONS"
    ? new Response(null, { status: 204, headers: preflight })
    : await answer(mount, route, request, host);
  response.headers.set("Access-Control-Allow-Origin", origin);
  response.headers.set("Access-Control-Expose-Headers", "Retry-After, WWW-Authenticate, Allow");
  response.headers.set("Vary", "Origin");
  return response;
}

/** Makes the handler of a service. */
export function createHttpHandler(
  runner: Runner,
  options: HttpHandlerOptions,
): (request: Request) => Promise<Response> {
  checkOptions(options, "serve over HTTP", RULES);
  if (!runner.settings.authorize && options.public !== true) {
    throw new OptionError(
      "invalid_option",
      "public",
      "Cannot serve over HTTP: give the service an authorize hook, or pass public: true",
    );
  }
  const { origins = [], challenge = "Bearer" } = options, mount = { runner, challenge };
  const targetOf = createRouter(runner.settings);
  return (request, host?: Host) => {
    const origin = request.headers.get("origin"), route = targetOf(request.url);
    if (origin === null) return answer(mount, route, request, host);
    if (origins.includes(origin)) return answerPage(mount, route, request, origin, host);
    return Promise.resolve(problem({ code: "permission_denied", message: "The page's origin is not in origins" }));
  };
}
