/** What each end says about itself. */

import type { HelloMessage } from "../contracts/messages/hello.ts";
import { is, type Rules } from "../internal/options.ts";

/** Options that shape hello. */
export interface IdentityOptions {
  /** This end's name. By default it is random. */
  readonly runtimeId?: string;
  /** Other things to say in hello. `supportedMessageVersions` is added to; the rest replace what would be said. */
  readonly hello?: Partial<Omit<HelloMessage, "schemaVersion" | "runtimeId">>;
}

/** The rules of {@linkcode IdentityOptions}. */
export const IDENTITY_RULES: Rules<IdentityOptions> = { runtimeId: is.string, hello: is.object };

/** What this library calls itself in hello. */
export const RUNTIME_KIND = "cultwire";

/** Whether a peer is this library, whatever its user has it call itself. */
export function isCultwire({ runtimeKind, supportedMessageVersions = [] }: HelloMessage): boolean {
  return runtimeKind === RUNTIME_KIND || supportedMessageVersions.some((version) => version.startsWith("cultwire."));
}

/** Whether a peer has said that it handles a version. */
export function lists(hello: HelloMessage | undefined, version: string): boolean {
  return hello?.supportedMessageVersions?.includes(version) ?? false;
}

/** The role in the hello of a server that forwards writes. They are never forwarded again, so they cannot loop. */
export const FORWARDER_ROLE = "cultwire.forwarder";

/** A name that no other runtime has. */
export function randomRuntimeId(): string {
  return `cultwire-${crypto.randomUUID()}`;
}

/** A hello that lists `versions`, and says `facts` unless the options say otherwise. */
export function createHello(
  { runtimeId, hello }: IdentityOptions,
  versions: readonly string[],
  facts: Partial<HelloMessage> = {},
): HelloMessage {
  return {
    runtimeKind: RUNTIME_KIND,
    supportsSchemaCatalog: false,
    ...facts,
    ...hello,
    schemaVersion: "cultnet.hello.v0",
    runtimeId: runtimeId || randomRuntimeId(),
    supportedMessageVersions: [...new Set([...hello?.supportedMessageVersions ?? [], ...versions])],
  };
}
