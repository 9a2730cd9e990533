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
} from "./operation_batch.ts";
export {
  type CallOptions,
  type OperationClient,
  operationClient,
  type OperationClientOptions,
  type SingleCallOptions,
} from "./operation_client.ts";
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
} from "./operation_declaration.ts";
export type { Call, CallOrigin, Handler, Handlers, Produced, ServiceOptions } from "./operation_handlers.ts";
export type { HttpHandlerOptions } from "./operation_http.ts";
export type { DependencyFailed, ErrorOf, Outcome, Success, VersionConflict } from "./operation_outcome.ts";
export { implementService, type OperationService } from "./operation_service.ts";
