import { type LinkOptions, SimulatedNetwork, type SimulatedNetworkOptions } from "../../transport/mod.ts";
import { pickOptions } from "../../internal/options.ts";
import { LINK_RULES } from "../../transport/options.ts";
import { CONDITION_RULES } from "../../transport/rudp/simulated_path.ts";
import { next, type Pair } from "./rudp_sockets.ts";

/** Runs `program` with a connected pair on a simulated network. `options` go to the network and to both ends. */
export function simulate<T>(
  options: SimulatedNetworkOptions & LinkOptions,
  program: (pair: Omit<Pair, keyof AsyncDisposable> & { network: SimulatedNetwork }) => Promise<T>,
): Promise<T> {
  const network = new SimulatedNetwork({ seed: options.seed, ...pickOptions(options, CONDITION_RULES) });
  const link = pickOptions(options, LINK_RULES);
  return network.run(async () => {
    const listener = await network.listen("rudp://server:1", link);
    const client = await network.connect(listener.url, link);
    return program({ network, listener, client, server: await next(listener) });
  });
}
