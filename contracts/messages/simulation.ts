/** What witnesses saw in a simulation, and what they agree on. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { defaulted, type Exchange, message, messageId, optional } from "./shared_slots.ts";
import { finite, text } from "../write_rules.ts";

/** A claim about one subject in one frame. */
export interface SimulationClaim {
  /** The shard that is simulated. */
  shardId: string;
  /** That shard's epoch. */
  shardEpoch: bigint;
  /** The simulation's frame number. */
  frame: number;
  /** What the claim is about. */
  subjectId: string;
  /** The kind of claim, such as `hit`. */
  claimKind: string;
  /** Equal for claims that agree. */
  claimHash: string;
  /** The claim, for people. */
  claimSummary?: string;
}

/** One witness's claim. */
export interface SimulationObservation extends SimulationClaim {
  /** Who says that it saw this. */
  witnessRuntimeId: string;
  /** How much it counts. */
  weight: number;
  /** When it was seen, in RFC 3339. */
  observedAt: string;
}

/** Reports an observation. */
export interface SimulationObservationMessage extends Exchange<"cultnet.simulation_observation.v0"> {
  /** What was seen. */
  observation: SimulationObservation;
}

/** The claim that has the most weight so far. */
export interface ConsensusCandidate extends SimulationClaim {
  /** How many witnesses make this claim. */
  witnessCount: number;
  /** Their weight. */
  supportWeight: number;
  /** The weight of all witnesses of the subject. */
  totalWeight: number;
  /** Whether that is enough to act on. */
  hasQuorum: boolean;
  /** `supportWeight` divided by `totalWeight`. */
  confidence: number;
}

/** Answers an observation with the leading claim about its subject. */
export interface ConsensusCandidateMessage
  extends Exchange<"cultnet.simulation_consensus_candidate.v0">, ConsensusCandidate {
}

const claim = {
  shardId: c.slot("shardId", text),
  shardEpoch: c.slot("shardEpoch", c.int64),
  frame: c.slot("frame", c.safeInteger),
  subjectId: c.slot("subjectId", text),
  claimKind: c.slot("claimKind", text),
  claimHash: c.slot("claimHash", text),
  claimSummary: optional("claimSummary", text),
};

/** The wire form of an observation. */
export const Observation: Codec<SimulationObservation> = c.keyed("SimulationObservation", {
  witnessRuntimeId: c.slot("witnessRuntimeId", text),
  ...claim,
  weight: defaulted("weight", finite, 1),
  observedAt: c.slot("observedAt", text),
});

/** The wire form of a report. */
export const ObservationReport: Codec<SimulationObservationMessage> = message("cultnet.simulation_observation.v0", {
  messageId,
  observation: c.slot("observation", Observation),
});

/** The wire form of a candidate. */
export const CandidateReport: Codec<ConsensusCandidateMessage> = message("cultnet.simulation_consensus_candidate.v0", {
  messageId,
  ...claim,
  witnessCount: c.slot("witnessCount", c.int32),
  supportWeight: c.slot("supportWeight", finite),
  totalWeight: c.slot("totalWeight", finite),
  hasQuorum: c.slot("hasQuorum", c.bool),
  confidence: c.slot("confidence", finite),
});
