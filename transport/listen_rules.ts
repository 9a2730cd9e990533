/** What `listen` accepts. It is apart from the other options so that a web page does not load it. */

import { is, rule, type Rules } from "../internal/options.ts";
import { ENDPOINT_RULES, type ListenOptions, PEM, POSITIVE } from "./options.ts";

export const LISTEN_RULES: Rules<ListenOptions> = {
  ...ENDPOINT_RULES,
  maxPeers: POSITIVE,
  tls: rule("{ cert, key } as PEM text, and not as paths", (tls) => {
    const { cert, key, ...others } = Object(tls);
    return PEM.accepts(cert) && PEM.accepts(key) && Object.keys(others).length === 0;
  }),
  allowedOrigins: is.list(rule("like https://host or https://host:port", (text) => parseOrigin(text) !== undefined)),
  canUpgrade: is.function,
};

/** The origin as a browser writes it; undefined if `text` is not one. */
export function parseOrigin(text: unknown): string | undefined {
  const url = typeof text === "string" && !text.includes("*") ? URL.parse(text) : null;
  return url?.host && url.pathname.length <= 1 ? `${url.protocol}//${url.host}` : undefined;
}
