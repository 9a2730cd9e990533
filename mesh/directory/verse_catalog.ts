/** The Verses that a node knows. */

import { sha256 } from "../../internal/sha256.ts";
import {
  Verse,
  type VerseCatalogRequestMessage,
  type VerseCompatibility,
  type VerseDescriptor,
} from "../../contracts/messages/verse.ts";
import type { Client } from "../client/api.ts";
import { REQUEST_RULES, type RequestOptions } from "../deadline.ts";
import { checkOptions, is, pickOptions, type Rules } from "../../internal/options.ts";
import { answering, ask, type CatalogServiceOptions } from "./ask_and_answer.ts";
import { type Pulled, SharedCatalog, type SharedCatalogOptions, unwanted } from "./shared_catalog.ts";
import type { MessageService } from "../message_service.ts";

/** A Verse whose lists may be left out. */
export interface VerseInit extends Partial<Omit<VerseDescriptor, "compatibility">> {
  /** Its id. */
  verseId: string;
  /** Its name for people. */
  displayName: string;
  /** How it is governed. */
  authorityModel: VerseDescriptor["authorityModel"];
  /** Its protocol and rules. */
  compatibility: Partial<VerseCompatibility> & Pick<VerseCompatibility, "transportVersion" | "rulesHash">;
}

/** Which Verses are wanted. */
export type VerseFilter = Pick<VerseCatalogRequestMessage, "verseIds" | "transportVersion">;

/** A `rulesHash` or `claimHash` as every runtime computes it: hex SHA-256 of the parts, joined by U+001F. */
export function hashParts(...parts: string[]): string {
  return sha256(parts.join("\x1f"));
}

/** Whether `target` accepts a transfer from `source`. */
export function acceptsTransfer({ compatibility: target }: VerseDescriptor, source: VerseDescriptor): boolean {
  return target.transportVersion === source.compatibility.transportVersion &&
    (target.rulesHash === source.compatibility.rulesHash || target.compatibleVerseIds.includes(source.verseId));
}

const FILTER_RULES: Rules<VerseFilter> = { verseIds: is.list(is.string), transportVersion: is.string };

function matcher({ verseIds, transportVersion }: VerseFilter): (verse: VerseDescriptor) => boolean {
  const ids = new Set(verseIds);
  return ({ verseId, compatibility }) =>
    (ids.size === 0 || ids.has(verseId)) &&
    (!transportVersion?.trim() || compatibility.transportVersion === transportVersion);
}

/** The Verses that a node knows, by `verseId`. */
export class VerseCatalog extends SharedCatalog<VerseDescriptor> {
  /** Makes an empty catalog. */
  constructor(options: SharedCatalogOptions = {}) {
    super(Verse, (verse) => verse.verseId, options);
  }

  /** Adds or replaces a Verse, and returns it as it is held. */
  put(verse: VerseInit): VerseDescriptor {
    const { discoveryEndpoints = [], authorityRuntimeIds = [], authorityRoutes = [] } = verse;
    const { compatibleVerseIds = [], requiredPluginIds = [], optionalPluginIds = [] } = verse.compatibility ?? {};
    const compatibility = { ...verse.compatibility, compatibleVerseIds, requiredPluginIds, optionalPluginIds };
    return this.own({ ...verse, compatibility, discoveryEndpoints, authorityRuntimeIds, authorityRoutes });
  }

  /** The Verses that pass a filter, sorted by id. */
  find(filter: VerseFilter): VerseDescriptor[] {
    checkOptions(filter, "find entries", FILTER_RULES);
    return this.list().filter(matcher(filter));
  }

  /** The other Verses that accept a transfer from `source`. */
  transferTargets(source: VerseDescriptor): VerseDescriptor[] {
    return this.list().filter((verse) => verse.verseId !== source.verseId && acceptsTransfer(verse, source));
  }

  /** Asks a server for its Verses, and learns them. */
  async pull(client: Client, options: VerseFilter & RequestOptions = {}): Promise<Pulled<VerseDescriptor>> {
    checkOptions(options, "pull", { ...FILTER_RULES, ...REQUEST_RULES });
    const { verseIds, transportVersion } = options;
    const request = { schemaVersion: "cultmesh.verse_catalog_request.v0", verseIds, transportVersion } as const;
    const { verses } = await ask(client, request, "cultmesh.verse_catalog_response.v0", options);
    const wanted = matcher(options);
    return this.learn(verses, (verse) => {
      if (!wanted(verse)) throw unwanted(verse.verseId, "it was not asked for");
    });
  }

  /** Answers Verse catalog requests. Give it to `serve` among `services`. */
  service(options: CatalogServiceOptions<VerseCatalogRequestMessage> = {}): MessageService {
    return answering("cultmesh.verse_catalog_request.v0", options, (request) => {
      const verses = this.find(pickOptions<VerseFilter>(request, FILTER_RULES));
      return { schemaVersion: "cultmesh.verse_catalog_response.v0", messageId: request.messageId, verses };
    });
  }
}
