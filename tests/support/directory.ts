import type { ObservationInit, VerseInit } from "../../mesh/mod.ts";
import type { AuthorityLease } from "../../mod.ts";

/** A Verse with only what is required, and whatever `more` changes. */
export function verse(verseId: string, more: Partial<VerseInit["compatibility"]> = {}): VerseInit {
  const compatibility = { transportVersion: "v1", rulesHash: "rules", ...more };
  return { verseId, displayName: `The ${verseId}`, authorityModel: "PeerToPeer", compatibility };
}

/** A lease that makes a peer a host in the Verse "v" for the next hour. Its id is the peer's. */
export function lease(peerId: string, more: Partial<AuthorityLease> = {}): AuthorityLease {
  const [validFrom, expiresAt] = [-1000, 3_600_000].map((ms) => new Date(Date.now() + ms));
  return { leaseId: peerId, verseId: "v", peerId, roles: ["host"], validFrom, expiresAt, ...more };
}

/** The card that goes with {@linkcode lease}. */
export function card(peerId: string, ...endpoints: string[]) {
  return { peerId, verseId: "v", endpoints, roles: ["host"], shardIds: [], authorityLeaseId: peerId };
}

/** A witness's claim about the subject "bob" in frame 1. */
export function saw(witnessRuntimeId: string, claimHash: string, more: Partial<ObservationInit> = {}): ObservationInit {
  const subject = { shardId: "s", shardEpoch: 1n, frame: 1, subjectId: "bob", claimKind: "hit" };
  return { ...subject, witnessRuntimeId, claimHash, ...more };
}
