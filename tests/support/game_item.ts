/** The C# types behind `vectors/csharp/game-items.msgpack`, declared as a game's team would declare them. */

import { readFileSync } from "node:fs";
import { c, type Codec, type Infer, type Slot } from "../../cache/mod.ts";

const { arm, bool, float32, guid, int32, list, nullable, slot, slots, string } = c;

const Keyframe = slots("Keyframe", {
  time: slot(0, float32),
  value: slot(1, float32),
  inTangent: slot(2, float32),
  outTangent: slot(3, float32),
});
const Curve = nullable(slots("Curve", { keys: slot(0, list(Keyframe)), loop: slot(1, bool) }));
const Stat = slots("Stat", {
  min: slot(0, float32),
  max: slot(1, float32),
  qualityExponent: slot(2, float32),
  levelCurve: slot(4, Curve),
});
const Tint = slots("Tint", { r: slot(0, float32), g: slot(1, float32), b: slot(2, float32), a: slot(3, float32) });
const DamageType = c.enum("DamageType", int32, { physical: 0, fire: 1, frost: 2, shock: 3, poison: 4, arcane: 5 });
const Rarity = c.enum("Rarity", c.uint8, { common: 0, uncommon: 1, rare: 2, epic: 3, legendary: 4 });
const ItemFlags = c.flags("ItemFlags", c.uint32, { tradable: 1, stackable: 2, quest: 4, unique: 8, cursed: 256 });
const Ingredient = slots("Ingredient", { item: slot(0, guid), count: slot(1, int32) });

const behavior = { group: slot(0, int32) };
const attack = {
  ...behavior,
  damageType: slot(1, DamageType),
  damage: slot(2, Stat),
  range: slot(3, Stat),
  critChance: slot(5, float32),
  effect: slot(6, nullable(string)),
};

function simpleArms<Added extends Record<string, Slot<unknown, number>>>(addedToRanged: Added) {
  return {
    melee: arm(0, slots("MeleeAttack", { ...attack, arc: slot(7, float32), knockback: slot(8, float32) })),
    ranged: arm(
      1,
      slots("RangedAttack", {
        ...attack,
        ammo: slot(7, nullable(guid)),
        velocity: slot(8, Stat),
        spread: slot(10, float32),
        magazine: slot(11, int32),
        falloff: slot(12, Curve),
        ...addedToRanged,
      }),
    ),
    beam: arm(
      2,
      slots("BeamAttack", { ...attack, width: slot(9, float32), tint: slot(10, Tint), rampUp: slot(11, Curve) }),
    ),
    armor: arm(3, slots("Armor", { ...behavior, rating: slot(1, Stat), resistances: slot(2, list(float32)) })),
    heal: arm(
      4,
      slots("Heal", { ...behavior, amount: slot(1, Stat), duration: slot(3, float32), cures: slot(4, bool) }),
    ),
    aura: arm(
      6,
      slots("Aura", { ...behavior, radius: slot(1, float32), falloff: slot(2, Curve), tint: slot(3, Tint) }),
    ),
    statModifier: arm(
      8,
      slots("StatModifier", { ...behavior, target: slot(1, string), amount: slot(2, Stat), multiplies: slot(3, bool) }),
    ),
    cooldown: arm(9, slots("Cooldown", { ...behavior, seconds: slot(1, float32), charges: slot(2, int32) })),
    summon: arm(
      11,
      slots("Summon", { ...behavior, creature: slot(1, guid), count: slot(2, int32), lifetime: slot(5, float32) }),
    ),
    light: arm(
      16,
      slots("LightSource", { ...behavior, tint: slot(1, Tint), intensity: slot(2, float32), flicker: slot(3, Curve) }),
    ),
    soulbound: arm(31, slots("Soulbound", behavior)),
  };
}

type Behavior =
  | Infer<ReturnType<typeof c.union<ReturnType<typeof simpleArms<Record<never, never>>>>>>
  | { kind: "trigger"; group: number; event: string; chance: number; then: Behavior | null };

/** Declares the item afresh, as a build that has these slots added to `RangedAttack`. */
export function declareGameItem(addedToRanged = {}) {
  const Behavior: Codec<Behavior> = c.union("Behavior", {
    ...simpleArms(addedToRanged),
    trigger: arm(
      23,
      slots("Trigger", {
        ...behavior,
        event: slot(1, string),
        chance: slot(2, float32),
        then: slot(3, nullable(c.lazy(() => Behavior))),
      }),
    ),
  });
  return slots("GameItem", {
    id: slot(0, guid),
    name: slot(1, string),
    description: slot(2, nullable(string)),
    maker: slot(3, nullable(guid)),
    mass: slot(4, float32),
    price: slot(6, int32),
    rarity: slot(7, Rarity),
    equipSlot: slot(8, int32),
    flags: slot(9, ItemFlags),
    behaviors: slot(10, list(Behavior)),
    durability: slot(11, float32),
    wearRate: slot(12, float32),
    minTemperature: slot(13, float32),
    maxTemperature: slot(14, float32),
    wearCurve: slot(15, Curve),
    icon: slot(18, nullable(string)),
    tint: slot(19, Tint),
    maxStack: slot(20, int32),
    requiredLevel: slot(21, c.int16),
    attributes: slot(22, nullable(c.map(string, float32))),
    tags: slot(23, nullable(list(string))),
    recipe: slot(24, nullable(list(Ingredient))),
    craftSeconds: slot(25, float32),
    dropWeight: slot(26, c.float64),
    scale: slot(28, float32),
    salvageRatio: slot(29, nullable(float32)),
    hidden: slot(30, bool),
    revision: slot(31, int32),
  });
}

/** The item as the build that wrote `game-items.msgpack` declares it. */
export const GameItem = declareGameItem();

/** The item as the build that wrote `game-items-newer.msgpack` declares it. */
export const NewerGameItem = declareGameItem({ tracking: slot(13, float32, { default: 0 }) });

/** The indexes in the newer corpus that carry the added slot. */
export const NEWER_INDEXES = [13, 14, 18, 20, 33, 35, 36, 38, 40, 41, 42, 47, 49];

/** The payloads of one of the two corpora. */
export function readCorpus(name: "game-items" | "game-items-newer") {
  return list(c.bytes).decode(readFileSync(new URL(`../../vectors/csharp/${name}.msgpack`, import.meta.url))).value;
}
