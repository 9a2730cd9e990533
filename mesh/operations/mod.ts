/** Operations with declared, typed errors, over CultNet and HTTP. */

export type {
  AddStep,
  BatchOutcomes,
  BatchStep,
  CommandOptions,
  Indivisible,
  Placeholder,
  ResultReference,
  WithReferences,
} from "./batch.ts";
export {
  type CallOptions,
  type OperationClient,
  operationClient,
  type OperationClientOptions,
  type SingleCallOptions,
} from "./client.ts";
export type { MeshTarget } from "./cultnet_link.ts";
export {
  defineService,
  type InputOf,
  type Operation,
  type OperationDeclaration,
  type OperationKind,
  type OperationsOf,
  type OutputOf,
  partial,
  type Settled,
} from "./declaration.ts";
export { CommandAnswer, durable, type DurableOptions } from "./durable.ts";
export type { Call, CallOrigin, Handler, Handlers, Produced, ServiceOptions } from "./handlers.ts";
export type { HttpHandlerOptions } from "./http.ts";
export type { DependencyFailed, ErrorOf, Outcome, Success, VersionConflict } from "./outcome.ts";
export { implementService, type OperationService } from "./service.ts";
