/** Weighs what witnesses say they saw in a simulation. */

import {
  type ConsensusCandidate,
  Observation,
  type SimulationObservation,
} from "../../contracts/messages/simulation.ts";
import { refusals } from "../../error/mod.ts";
import type { Client } from "../client/api.ts";
import { REQUEST_RULES, type RequestOptions } from "../deadline.ts";
import { WATCHABLE_RULES, type WatchableOptions } from "./catalog.ts";
import { Listeners } from "../../internal/listeners.ts";
import { checkOptions, checkValue, is, rule, type Rules } from "../../internal/options.ts";
import { DirectoryError, encodeEntry, invalidEntry } from "../../error/directory.ts";
import { answering, ask } from "./ask_and_answer.ts";
import type { MessageService } from "../message_service.ts";
import { Refused } from "../../error/refused.ts";
import type { Peer } from "../peer.ts";

/** An observation whose `weight` may be left at 1, and whose `observedAt` at now. */
export type ObservationInit = Partial<SimulationObservation> & Omit<SimulationObservation, "weight" | "observedAt">;

/** Options of a {@linkcode Consensus}. A claim has a quorum when it reaches all three minimums. */
export interface ConsensusOptions extends WatchableOptions {
  /**
   * How many witnesses must make the claim.
   *
   * @default {1}
   */
  readonly minWitnesses?: number;
  /**
   * How much they must weigh together.
   *
   * @default {1}
   */
  readonly minWeight?: number;
  /**
   * Their share of the weight of all the subject's witnesses.
   *
   * @default {0.5}
   */
  readonly minConfidence?: number;
  /**
   * The most witnesses of one subject in one frame. Further ones are refused.
   *
   * @default {1024}
   */
  readonly maxWitnesses?: number;
  /**
   * How much is remembered. Each observation counts as its encoded size plus 256. Past it, the subjects that were
   * first observed longest ago are forgotten.
   *
   * @default {16777216}
   */
  readonly maxBytes?: number;
}

/** Options of {@linkcode Consensus.service}. */
export interface ConsensusServiceOptions {
  /**
   * Decides each observation, or is `true` to count them all. A peer chooses its own witness id and weight, so check
   * both here.
   */
  readonly canObserve:
    | true
    | ((access: { readonly peer: Peer; readonly observation: SimulationObservation }) => boolean | Promise<boolean>);
}

/** The observations of one subject in one frame. */
interface Subject {
  readonly witnesses: Map<string, { readonly observation: SimulationObservation; readonly size: number }>;
  readonly size: number;
  readonly candidate: ConsensusCandidate;
}

const BYTES_PER_OBSERVATION = 256;
const ORDER = ["shardId", "shardEpoch", "frame", "subjectId", "claimKind"] as const;

const RULES: Rules<ConsensusOptions> = {
  ...WATCHABLE_RULES,
  minWitnesses: is.count,
  minWeight: rule("a number of 0 or more", (value) => typeof value === "number" && value >= 0),
  minConfidence: rule("a number from 0 to 1", (value) => typeof value === "number" && value >= 0 && value <= 1),
  maxWitnesses: is.count,
  maxBytes: is.count,
};

function complete(given: ObservationInit): SimulationObservation {
  return { ...given, weight: given.weight ?? 1, observedAt: given.observedAt || new Date().toISOString() };
}

function compare(a: ConsensusCandidate, b: ConsensusCandidate): number {
  const key = ORDER.find((key) => a[key] !== b[key]);
  return key === undefined ? 0 : a[key] < b[key] ? -1 : 1;
}

/**
 * Finds, for each subject of each frame, the claim that has the most weight behind it.
 *
 * @example
 * ```ts
 * import { Consensus } from "@cultwire/core";
 *
 * const consensus = new Consensus({ minWitnesses: 2 });
 * const hit = { shardId: "arena", shardEpoch: 1n, frame: 120, subjectId: "ship", claimKind: "hit", claimHash: "9f" };
 * console.log(consensus.observe({ ...hit, witnessRuntimeId: "ada" }).hasQuorum); // false
 * console.log(consensus.observe({ ...hit, witnessRuntimeId: "bo" }).hasQuorum); // true
 * ```
 */
export class Consensus {
  readonly #settings: Required<Omit<ConsensusOptions, "onError">>;
  readonly #listeners: Listeners<ConsensusCandidate>;
  readonly #subjects = new Map<string, Subject>();
  /** A map's iterator follows it as it grows; a new one would step over every deleted key again. */
  #oldest: Iterator<string> | undefined;
  #bytes = 0;

  /** Starts with no observations. */
  constructor(options: ConsensusOptions = {}) {
    checkOptions(options, "make the consensus", RULES);
    const { minWitnesses = 1, minWeight = 1, minConfidence = 0.5, maxWitnesses = 1024, maxBytes = 1 << 24 } = options;
    checkValue("minWitnesses", minWitnesses, is.whole(1, maxWitnesses));
    this.#settings = { minWitnesses, minWeight, minConfidence, maxWitnesses, maxBytes };
    this.#listeners = new Listeners(options.onError);
  }

  /**
   * Counts an observation, and returns the leading claim about its subject. A witness counts once, with its heaviest
   * observation; of equals, the first.
   */
  observe(given: ObservationInit): ConsensusCandidate {
    const observation = complete(given);
    const size = encodeEntry(Observation, observation).length + BYTES_PER_OBSERVATION;
    const { weight, witnessRuntimeId } = observation;
    // The upper limit keeps every sum finite.
    if (!(weight > 0 && weight < 2 ** 53)) throw invalidEntry("observation", "weight", "above 0 and below 2^53");
    const key = JSON.stringify(ORDER.map((member) => String(observation[member])));
    const subject = this.#subjects.get(key);
    const witnesses: Subject["witnesses"] = subject?.witnesses ?? new Map();
    const earlier = witnesses.get(witnessRuntimeId);
    if (earlier && earlier.observation.weight >= weight) return subject!.candidate;

    const growth = size - (earlier?.size ?? 0);
    const subjectSize = (subject?.size ?? 0) + growth;
    this.#checkBound("maxWitnesses", witnesses.size + (earlier ? 0 : 1));
    this.#checkBound("maxBytes", subjectSize);
    witnesses.set(witnessRuntimeId, { observation, size });
    const candidate = this.#weigh(witnesses);
    this.#subjects.set(key, { witnesses, size: subjectSize, candidate });
    this.#bytes += growth;
    while (this.#bytes > this.#settings.maxBytes) this.#drop((this.#oldest ??= this.#subjects.keys()).next().value);
    this.#listeners.emit(candidate);
    return candidate;
  }

  /** The leading claims, sorted by shard, epoch, frame, subject and kind of claim. */
  candidates(): ConsensusCandidate[] {
    return Array.from(this.#subjects.values(), ({ candidate }) => candidate).sort(compare);
  }

  /** Forgets the subjects whose leading claim passes `test`, such as those of frames that are settled. */
  forget(test: (candidate: ConsensusCandidate) => boolean): void {
    // An idle iterator would keep every table that the map has outgrown.
    this.#oldest = undefined;
    for (const [key, { candidate }] of this.#subjects) if (test(candidate)) this.#drop(key);
  }

  /** Calls `listener` with the leading claim after each observation that counts, until the result is disposed. */
  watch(listener: (candidate: ConsensusCandidate) => unknown): Disposable {
    return this.#listeners.add(listener);
  }

  /** Counts peers' observations, and answers each with the leading claim. Give it to `serve` among `services`. */
  service(options: ConsensusServiceOptions): MessageService {
    checkOptions(options, "take observations", { canObserve: is.anything });
    const canObserve = checkValue("canObserve", options?.canObserve, is.either(is.oneOf(true), is.function));
    return answering(
      "cultnet.simulation_observation.v0",
      canObserve === true ? {} : { canAsk: ({ peer, request: { observation } }) => canObserve({ peer, observation }) },
      ({ messageId, observation }) => {
        try {
          const candidate = this.observe(observation);
          return { schemaVersion: "cultnet.simulation_consensus_candidate.v0", messageId, ...candidate };
        } catch (error) {
          if (!(error instanceof DirectoryError)) throw error;
          const field = `observation.${error.field}`;
          throw new Refused(error.message, error.code === "full" ? undefined : refusals.messageInvalid({ field }));
        }
      },
    );
  }

  #checkBound(field: "maxWitnesses" | "maxBytes", needed: number): void {
    const bound = this.#settings[field];
    if (needed <= bound) return;
    throw new DirectoryError("full", `Cannot count this observation: its subject is at ${field} (${bound})`, { field });
  }

  #drop(key: string): void {
    this.#bytes -= this.#subjects.get(key)!.size;
    this.#subjects.delete(key);
  }

  #weigh(witnesses: Subject["witnesses"]): ConsensusCandidate {
    const claims = new Map<string, { first: SimulationObservation; count: number; weight: number }>();
    let totalWeight = 0;
    for (const { observation } of witnesses.values()) {
      const claim = claims.get(observation.claimHash) ?? { first: observation, count: 0, weight: 0 };
      if (claim.count++ === 0) claims.set(observation.claimHash, claim);
      if (observation.witnessRuntimeId < claim.first.witnessRuntimeId) claim.first = observation;
      claim.weight += observation.weight;
      totalWeight += observation.weight;
    }
    const { first, count, weight } = [...claims.values()].reduce((best, claim) =>
      claim.weight > best.weight || (claim.weight === best.weight && claim.first.claimHash < best.first.claimHash)
        ? claim
        : best
    );
    const { shardId, shardEpoch, frame, subjectId, claimKind, claimHash, claimSummary } = first;
    const claim = { shardId, shardEpoch, frame, subjectId, claimKind, claimHash, ...claimSummary && { claimSummary } };
    const { minWitnesses, minWeight, minConfidence } = this.#settings;
    const confidence = weight / totalWeight;
    const hasQuorum = count >= minWitnesses && weight >= minWeight && confidence >= minConfidence;
    return Object.freeze({ ...claim, witnessCount: count, supportWeight: weight, totalWeight, hasQuorum, confidence });
  }
}

/** Sends an observation to a server, and returns the leading claim about its subject there. */
export async function reportObservation(
  client: Client,
  observation: ObservationInit,
  options: RequestOptions = {},
): Promise<ConsensusCandidate> {
  checkOptions(options, "report the observation", REQUEST_RULES);
  const report = { schemaVersion: "cultnet.simulation_observation.v0", observation: complete(observation) } as const;
  const answer = await ask(client, report, "cultnet.simulation_consensus_candidate.v0", options);
  const { schemaVersion: _version, messageId: _id, ...candidate } = answer;
  return candidate;
}
