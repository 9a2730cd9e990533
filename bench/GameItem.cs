// The classes behind vectors/csharp/game-items.msgpack, for the generator to read.
using System;
using System.Collections.Generic;
using MessagePack;

public enum Rarity : byte { Common, Uncommon, Rare, Epic, Legendary }
public enum EquipSlot { None, Head, Chest, Hands, Legs, Feet, MainHand, OffHand, Ring, Amulet }
public enum DamageType { Physical, Fire, Frost, Shock, Poison, Arcane }
[Flags] public enum ItemFlags : uint { None, Tradable = 1, Stackable = 2, Quest = 4, Unique = 8, Cursed = 256, Seasonal = 65536 }

[MessagePackObject]
public class GameItem
{
    [Key(0)] public Guid Id;
    [Key(1)] public string Name;
    [Key(2)] public string Description;
    [Key(3)] public Guid? Maker;
    [Key(4)] public float Mass;
    [Key(6)] public int Price;
    [Key(7)] public Rarity Rarity;
    [Key(8)] public EquipSlot Slot;
    [Key(9)] public ItemFlags Flags;
    [Key(10)] public List<Behavior> Behaviors;
    [Key(11)] public float Durability;
    [Key(12)] public float WearRate;
    [Key(13)] public float MinTemperature;
    [Key(14)] public float MaxTemperature;
    [Key(15)] public Curve WearCurve;
    [Key(18)] public string Icon;
    [Key(19)] public Tint Tint;
    [Key(20)] public int MaxStack;
    [Key(21)] public short RequiredLevel;
    [Key(22)] public Dictionary<string, float> Attributes;
    [Key(23)] public string[] Tags;
    [Key(24)] public List<Ingredient> Recipe;
    [Key(25)] public float CraftSeconds;
    [Key(26)] public double DropWeight;
    [Key(28)] public float Scale;
    [Key(29)] public float? SalvageRatio;
    [Key(30)] public bool Hidden;
    [Key(31)] public int Revision;
}

[Union(0, typeof(MeleeAttack))]
[Union(1, typeof(RangedAttack))]
[Union(2, typeof(BeamAttack))]
[Union(3, typeof(Armor))]
[Union(4, typeof(Heal))]
[Union(6, typeof(Aura))]
[Union(8, typeof(StatModifier))]
[Union(9, typeof(Cooldown))]
[Union(11, typeof(Summon))]
[Union(16, typeof(LightSource))]
[Union(23, typeof(Trigger))]
[Union(31, typeof(Soulbound))]
public abstract class Behavior { [Key(0)] public int Group; }

[MessagePackObject]
public class MeleeAttack : Behavior
{
    [Key(1)] public DamageType DamageType;
    [Key(2)] public Stat Damage;
    [Key(3)] public Stat Range;
    [Key(5)] public float CritChance;
    [Key(6)] public string Effect;
    [Key(7)] public float Arc;
    [Key(8)] public float Knockback;
}

[MessagePackObject]
public class Stat
{
    [Key(0)] public float Min;
    [Key(1)] public float Max;
    [Key(2)] public float QualityExponent;
    [Key(4)] public Curve LevelCurve;
}

[MessagePackObject]
public class Curve
{
    [Key(0)] public Keyframe[] Keys;
    [Key(1)] public bool Loop;
}

[MessagePackObject]
public struct Keyframe
{
    [Key(0)] public float Time;
    [Key(1)] public float Value;
    [Key(2)] public float InTangent;
    [Key(3)] public float OutTangent;
}

[MessagePackObject]
public class RangedAttack : Behavior
{
    [Key(1)] public DamageType DamageType;
    [Key(2)] public Stat Damage;
    [Key(3)] public Stat Range;
    [Key(5)] public float CritChance;
    [Key(6)] public string Effect;
    [Key(7)] public Guid? Ammo;
    [Key(8)] public Stat Velocity;
    [Key(10)] public float Spread;
    [Key(11)] public int Magazine;
    [Key(12)] public Curve Falloff;
}

[MessagePackObject]
public class BeamAttack : Behavior
{
    [Key(1)] public DamageType DamageType;
    [Key(2)] public Stat Damage;
    [Key(3)] public Stat Range;
    [Key(5)] public float CritChance;
    [Key(6)] public string Effect;
    [Key(9)] public float Width;
    [Key(10)] public Tint Tint;
    [Key(11)] public Curve RampUp;
}

[MessagePackObject]
public struct Tint
{
    [Key(0)] public float R;
    [Key(1)] public float G;
    [Key(2)] public float B;
    [Key(3)] public float A;
}

[MessagePackObject]
public class Armor : Behavior
{
    [Key(1)] public Stat Rating;
    [Key(2)] public float[] Resistances;
}

[MessagePackObject]
public class Heal : Behavior
{
    [Key(1)] public Stat Amount;
    [Key(3)] public float Duration;
    [Key(4)] public bool Cures;
}

[MessagePackObject]
public class Aura : Behavior
{
    [Key(1)] public float Radius;
    [Key(2)] public Curve Falloff;
    [Key(3)] public Tint Tint;
}

[MessagePackObject]
public class StatModifier : Behavior
{
    [Key(1)] public string Target;
    [Key(2)] public Stat Amount;
    [Key(3)] public bool Multiplies;
}

[MessagePackObject]
public class Cooldown : Behavior
{
    [Key(1)] public float Seconds;
    [Key(2)] public int Charges;
}

[MessagePackObject]
public class Summon : Behavior
{
    [Key(1)] public Guid Creature;
    [Key(2)] public int Count;
    [Key(5)] public float Lifetime;
}

[MessagePackObject]
public class LightSource : Behavior
{
    [Key(1)] public Tint Tint;
    [Key(2)] public float Intensity;
    [Key(3)] public Curve Flicker;
}

[MessagePackObject]
public class Trigger : Behavior
{
    [Key(1)] public string Event;
    [Key(2)] public float Chance;
    [Key(3)] public Behavior Then;
}

[MessagePackObject]
public class Soulbound : Behavior
{
}

[MessagePackObject]
public class Ingredient
{
    [Key(0)] public Guid Item;
    [Key(1)] public int Count;
}
