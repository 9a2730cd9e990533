import { type ConnectOptions, SimulatedNetwork, type SimulatedNetworkOptions } from "../../transport/mod.ts";
import { next, type Pair } from "./rudp_sockets.ts";

/** Runs `program` with a connected pair on a simulated network. `options` go to the network and to both ends. */
export function simulate<T>(
  options: SimulatedNetworkOptions & ConnectOptions,
  program: (pair: Omit<Pair, keyof AsyncDisposable> & { network: SimulatedNetwork }) => Promise<T>,
): Promise<T> {
  const network = new SimulatedNetwork(options);
  return network.run(async () => {
    const listener = await network.listen("rudp://server:1", options);
    const client = await network.connect(listener.url, options);
    return program({ network, listener, client, server: await next(listener) });
  });
}
