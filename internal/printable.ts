const MAX_CHARS = 200;

/** Escapes control characters, so that text from a file or a peer cannot drive a terminal or forge a log line. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Quotes the start of some text for an error message. */
export function quoted(text: string): string {
  return printable(JSON.stringify(text.slice(0, MAX_CHARS))) + (text.length > MAX_CHARS ? "…" : "");
}
