/** Who a call is from, which decides whose idempotency keys it shares. */

import { OperationError } from "../../error/operation.ts";
import type { RunningCall } from "./call.ts";

const scopes = new WeakMap<object, string>();

/** The name of what `authenticate` gave: itself, or its `id` or `userId`. */
function nameOf(user: unknown): string | undefined {
  const name = typeof user === "object" && user !== null ? Object(user).id ?? Object(user).userId : user;
  return ["string", "number", "bigint"].includes(typeof name) && name !== "" ? String(name) : undefined;
}

/** Sets a call's viewer from what `authorize` said, if there is that hook, or else throws. */
export function identify(call: RunningCall, authorized?: { readonly verdict: unknown }): void {
  const { step: { key, route }, peer } = call, verdict = authorized ? authorized.verdict : true;
  if (typeof verdict === "string" && verdict !== "") return void (call.viewer = verdict);
  if (verdict !== true) throw new OperationError("permission_denied", "The call is not allowed");
  const user = peer?.user;
  call.viewer = nameOf(user);
  if (call.viewer !== undefined || key === undefined) return;
  const isObject = typeof user === "object" && user !== null;
  // An object stands for its user in this process alone, which is too little for a stored answer.
  if (isObject && !route.durable) call.userScope = scopes.getOrInsertComputed(user, () => crypto.randomUUID());
  else if (isObject || authorized) {
    const message = "A command with a key needs a viewer: a name from authorize, or a user that has an id";
    throw new OperationError("unauthenticated", message);
  }
}
