/** A constructor for each code in the registry. It is exported as the namespace `refusals`. */

import type { KnownRefusal, RefusalCode, RefusalDetails } from "../contracts/messages/refusal.ts";

function refusal<Code extends RefusalCode>(code: Code, details: RefusalDetails[Code]): KnownRefusal<Code> {
  return { known: true, code, details } as KnownRefusal<Code>;
}

/** A field of a selection is not valid. */
export function selectionInvalid(
  { field, value = null }: { field: string; value?: string | null },
): KnownRefusal<"selection_invalid"> {
  return refusal("selection_invalid", { field, value });
}

/** The cursor is older than the history that the server keeps. */
export function cursorStale(details: RefusalDetails["cursor_stale"]): KnownRefusal<"cursor_stale"> {
  return refusal("cursor_stale", details);
}

/** The cursor could not be parsed. */
export function cursorInvalid(): KnownRefusal<"cursor_invalid"> {
  return refusal("cursor_invalid", null);
}

/** A reference points outside its declared target. */
export function referenceOutsideTarget(): KnownRefusal<"reference_outside_target"> {
  return refusal("reference_outside_target", null);
}

/** The selection includes a document variant, which CultNet does not carry. */
export function variantUnsupported(
  { subscriptionId = null }: { subscriptionId?: string | null } = {},
): KnownRefusal<"variant_unsupported"> {
  return refusal("variant_unsupported", { subscriptionId });
}

/** The server stores no document of that schema and key. */
export function unownedSchema(details: RefusalDetails["unowned_schema"]): KnownRefusal<"unowned_schema"> {
  return refusal("unowned_schema", details);
}

/** The server does not serve messages of that version. */
export function unsupportedSchemaVersion(
  details: RefusalDetails["unsupported_schema_version"],
): KnownRefusal<"unsupported_schema_version"> {
  return refusal("unsupported_schema_version", details);
}

/** The request lacks a field or has one of the wrong type. */
export function messageInvalid(details: RefusalDetails["message_invalid"]): KnownRefusal<"message_invalid"> {
  return refusal("message_invalid", details);
}

/** The snapshot would hold too many documents. */
export function snapshotDocumentLimitExceeded(
  details: RefusalDetails["snapshot_document_limit_exceeded"],
): KnownRefusal<"snapshot_document_limit_exceeded"> {
  return refusal("snapshot_document_limit_exceeded", details);
}

/** The snapshot would take too many bytes. */
export function snapshotByteLimitExceeded(
  details: RefusalDetails["snapshot_byte_limit_exceeded"],
): KnownRefusal<"snapshot_byte_limit_exceeded"> {
  return refusal("snapshot_byte_limit_exceeded", details);
}

/** The put is refused, because no snapshot could ever return the document. */
export function documentUnservable(
  details: RefusalDetails["document_unservable"],
): KnownRefusal<"document_unservable"> {
  return refusal("document_unservable", details);
}
