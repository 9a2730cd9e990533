/** Unity's common structs, as MessagePack-CSharp's `UnityResolver` writes them. A missing slot is zero, as it is there. */

import type { Codec } from "./create.ts";
import { fixedInt32 } from "./dotnet.ts";
import { float32, uint8 } from "./leaves.ts";
import { slots } from "./records.ts";

/** A struct whose members have one type. `zero` is that type's zero, encoded, which saves compiling a writer on import. */
function struct<Name extends string, T>(
  name: string,
  { shape }: Codec<T>,
  members: Name[],
  zero = 0,
): Codec<Record<Name, T>> {
  const encodedDefault = (): Uint8Array => Uint8Array.of(zero);
  const declared = members.map((member, key) => [member, { key, shape, optional: false, encodedDefault }]);
  return slots(`UnityEngine.${name}`, Object.fromEntries(declared)) as never;
}

/** `UnityEngine.Vector2`. */
export const Vector2: Codec<{ x: number; y: number }> = struct("Vector2", float32, ["x", "y"]);
/** `UnityEngine.Vector3`. */
export const Vector3: Codec<{ x: number; y: number; z: number }> = struct("Vector3", float32, ["x", "y", "z"]);
/** `UnityEngine.Vector4`. */
export const Vector4: Codec<{ x: number; y: number; z: number; w: number }> = struct("Vector4", float32, [
  "x",
  "y",
  "z",
  "w",
]);
/** `UnityEngine.Quaternion`. */
export const Quaternion: Codec<{ x: number; y: number; z: number; w: number }> = struct("Quaternion", float32, [
  "x",
  "y",
  "z",
  "w",
]);
/** `UnityEngine.Color`. */
export const Color: Codec<{ r: number; g: number; b: number; a: number }> = struct("Color", float32, [
  "r",
  "g",
  "b",
  "a",
]);
/** `UnityEngine.Color32`. */
export const Color32: Codec<{ r: number; g: number; b: number; a: number }> = struct("Color32", uint8, [
  "r",
  "g",
  "b",
  "a",
]);
/** `UnityEngine.Rect`. */
export const Rect: Codec<{ x: number; y: number; width: number; height: number }> = struct("Rect", float32, [
  "x",
  "y",
  "width",
  "height",
]);
/** `UnityEngine.Bounds`, which is written by its size and not its extents. */
export const Bounds: Codec<Record<"center" | "size", { x: number; y: number; z: number }>> = struct("Bounds", Vector3, [
  "center",
  "size",
], 0x90);
/** `UnityEngine.Vector2Int`. */
export const Vector2Int: Codec<{ x: number; y: number }> = struct("Vector2Int", fixedInt32, ["x", "y"]);
/** `UnityEngine.Vector3Int`. */
export const Vector3Int: Codec<{ x: number; y: number; z: number }> = struct("Vector3Int", fixedInt32, ["x", "y", "z"]);
