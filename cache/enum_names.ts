/** Enum values by name. Indexes here hold the number, but C#'s hold `ToString()`: "Weapon", or for flags "Read, Write". */

import type { EnumLabels } from "./codec/shape.ts";

/** A name as C# spells it by convention. */
export function capitalised(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1);
}

const spellings = new WeakMap<EnumLabels, Map<string, number | bigint>>();

function spellingsOf(labels: EnumLabels): Map<string, number | bigint> {
  const named = Object.entries(labels);
  return new Map([...named.map(([label, value]) => [capitalised(label), value] as const), ...named]);
}

/** The number that a name or a list of flags stands for. Any other text is given back. */
export function numberNamed(labels: EnumLabels, text: string): string {
  const values = spellings.getOrInsertComputed(labels, spellingsOf);
  let bits = 0n;
  for (const name of text.split(", ")) {
    if (!values.has(name)) return text;
    bits |= BigInt(values.get(name)!);
  }
  return String(bits);
}

/** The names that C# may file a number under. */
export function namesOfNumber(labels: EnumLabels, number: string): string[] {
  if (!/^-?\d+$/.test(number)) return [];
  let rest = BigInt(number);
  const named = Object.entries(labels).map(([label, value]) => ({ label, bits: BigInt(value) }));
  const exact = named.filter(({ bits }) => bits === rest);
  if (exact.length > 0) return [...new Set(exact.flatMap(({ label }) => [label, capitalised(label)]))];
  // .NET takes the largest flags first, and lists them smallest first.
  const flags: string[] = [];
  for (const { label, bits } of named.sort((a, b) => Number(BigInt.asUintN(64, b.bits) - BigInt.asUintN(64, a.bits)))) {
    if (bits === 0n || (rest & bits) !== bits) continue;
    flags.unshift(capitalised(label));
    rest &= ~bits;
  }
  return rest === 0n && flags.length > 0 ? [flags.join(", ")] : [];
}
