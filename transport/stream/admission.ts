import { parseOrigin } from "../listen_rules.ts";
import type { ListenOptions, UpgradeRequest } from "../options.ts";

/** The HTTP status with which the host's options refuse a WebSocket; undefined if they let it in. */
export async function refusalOf(request: UpgradeRequest, options: ListenOptions): Promise<string | undefined> {
  const { allowedOrigins = [], canUpgrade } = options, origin = request.headers.get("origin");
  if (origin !== null && !allowedOrigins.some((allowed) => parseOrigin(allowed) === origin)) return "403 Forbidden";
  try {
    return !canUpgrade || await canUpgrade(request) === true ? undefined : "401 Unauthorized";
  } catch {
    return "500 Internal Server Error";
  }
}
