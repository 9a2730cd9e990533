/**
 * The structure of a type as text, by which one build tells another which slots, keys and arms it knows. It is a JSON
 * array of parts, the first being the root. Parts refer to each other by position, and null stands for any leaf.
 */

import { lazy, list, map, nullable, tuple } from "./collections.ts";
import type { Codec, Decoder } from "./create.ts";
import { badDeclaration } from "./error.ts";
import { any } from "./leaves.ts";
import { lz4 } from "./lz4.ts";
import { arm, keyed, slot, slots, union } from "./records.ts";
import { type Shape, wireOf } from "./shape.ts";

type Link = number | null;
type Part =
  | [kind: "slots" | "keyed" | "union", links: Link[], keys: (number | string)[], retired: readonly (number | string)[]]
  | [kind: "list" | "map" | "tuple" | "lz4", links: Link[]];

/** The longest outline that is made or read. */
export const MAX_OUTLINE_CHARS = 256 * 1024;
/** Each member of a record is compiled into one function. */
const MAX_LINKS = 2048;

const known = new WeakMap<Shape, string | undefined>();

/** A type's outline. It has none if it holds no record, or holds a custom codec, whose bytes could be anything. */
export function outlineOf({ shape }: Decoder): string | undefined {
  if (!known.has(shape)) known.set(shape, describe(shape));
  return known.get(shape);
}

function describe(root: Shape): string | undefined {
  const parts: Part[] = [];
  const positions = new Map<Shape, Link>();
  let isKnowable = true;

  function add(shape: Shape, make: () => Part): Link {
    const position = parts.length++;
    positions.set(shape, position);
    const [, links, keys] = parts[position] = make();
    isKnowable &&= links.length <= MAX_LINKS;
    if (keys || links.some((link) => link !== null)) return position;
    // A collection of leaves has nothing that a build could be unaware of.
    parts.pop();
    positions.set(shape, null);
    return null;
  }

  function link(shape: Shape): Link {
    if (positions.has(shape)) return positions.get(shape)!;
    const { compresses, isCustom } = wireOf(shape) ?? {};
    if (isCustom || compresses && wireOf(compresses)?.compresses) isKnowable = false;
    if (compresses) return add(shape, () => ["lz4", [link(compresses)]]);
    switch (shape.kind) {
      case "lazy":
        return link(shape.resolve());
      case "nullable":
        return link(shape.item);
      case "transform":
        return link(shape.inner);
      case "list":
      case "set":
        return add(shape, () => ["list", [link(shape.item)]]);
      case "map":
        return add(shape, () => ["map", [link(shape.key), link(shape.value)]]);
      case "tuple":
        return add(shape, () => ["tuple", shape.items.map(link)]);
      case "union":
        return add(
          shape,
          () => ["union", shape.arms.map(({ body }) => link(body)), shape.arms.map(({ key }) => key), []],
        );
      case "slots":
      case "keyed": {
        const { kind, members, retired } = shape;
        return add(
          shape,
          () => [kind, members.map(({ shape }) => link(shape)), members.map(({ key }) => key), retired],
        );
      }
      default:
        return null;
    }
  }

  const text = link(root) === null ? undefined : JSON.stringify(parts);
  return text && isKnowable && text.length <= MAX_OUTLINE_CHARS ? text : undefined;
}

/**
 * Reads as the build with this outline would, in that it marks or refuses the same bytes for what they carry. Its values
 * mean nothing. Throws a `CodecError` for text that is no outline. Nothing is compiled until it decodes.
 */
export function decoderOfOutline(text: string): Decoder {
  try {
    if (text.length > MAX_OUTLINE_CHARS) throw new RangeError();
    const parts: Part[] = JSON.parse(text);
    const codecs: Codec<unknown>[] = [];
    const partAt = (position: Link): Part => parts[Number.isInteger(position) ? position! : -1];
    const linked = (link: Link): Codec<unknown> => {
      if (link === null) return any as Codec<unknown>;
      if (!partAt(link)) throw new RangeError();
      return nullable(lazy(() => codecs[link]));
    };
    const build = (position: number): Codec<unknown> =>
      codecs[position] ??= declare(partAt(position)) as Codec<unknown>;
    const declare = ([kind, links, keys, retired]: Part): Decoder => {
      if (links.length > MAX_LINKS || keys && keys.length !== links.length) throw new RangeError();
      const named = <T>(make: (key: never, link: Link) => T): Record<string, T> =>
        Object.fromEntries(keys!.map((key, index) => [`at${index}`, make(key as never, links[index])]));
      const members = () => named((key, link) => slot(key, linked(link))) as never;
      // Neither an arm's body nor what is compressed may lead back without a level of nesting between.
      if ((kind === "union" || kind === "lz4") && links.some((link) => partAt(link)[0] === kind)) {
        throw new RangeError();
      }
      switch (kind) {
        case "slots":
          return slots("a record", members(), { retired: retired as number[] });
        case "keyed":
          return keyed("a record", members(), { retired: retired as string[] });
        case "union":
          return union("of records", named((key, link) => arm(key, build(link!))));
        case "list":
          return list(linked(links[0]));
        case "map":
          return map(linked(links[0]), linked(links[1]));
        case "tuple":
          return tuple(...links.map(linked));
        case "lz4":
          return lz4(linked(links[0]), "block", { maxBytes: 2 ** 30 });
        default:
          throw new RangeError();
      }
    };
    parts.forEach((_, position) => build(position));
    return nullable(codecs[0]);
  } catch {
    throw badDeclaration(
      "an outline",
      `the outline of a type, in at most ${MAX_OUTLINE_CHARS} characters`,
      "other text",
    );
  }
}
