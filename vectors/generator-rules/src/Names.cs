global using Coins = System.Int64;
using System;
using System.Collections.Generic;
using MessagePack;
using static Harbour.Limits;
using Slot = MessagePack.KeyAttribute;
using Geo = Harbour.Charts.Deep;

namespace Harbour
{
    public static class Limits
    {
        public const int First = 0, Second = First + 1;
        public const string Prefix = "p_";
        public static readonly int[] Berths = { 1, 2, 300 };
        public enum Tide : long { Low = -5_000_000_000, Slack, High = 1L << 40 }
    }

    [MessagePackObject] public class Buoy { [Key(0)] public int Outer = 1; }

    namespace Charts
    {
        [MessagePackObject] public class Buoy { [Key(0)] public string Inner = "two"; }

        namespace Deep
        {
            [MessagePackObject] public class Wreck { [Key(0)] public Buoy Near = new(); [Key(1)] public global::Harbour.Buoy Far = new(); }
        }
    }

    public class Hull
    {
        protected const int Next = 2;
        public enum Paint : byte { Red = 3, Blue }
        [Key(First)] public Paint Colour = Paint.Blue;
        [Key(Second)] public Tide Tide = Tide.Slack;
    }

    [MessagePack.MessagePackObjectAttribute]
    public class Ship : Hull
    {
        [Slot(Next)] public Paint Trim;
        [MessagePack.Key(Next + 1)] public Geo.Wreck Seen = new Geo.Wreck { Far = { Outer = 9 }, Near = null };
        [Key((int)Paint.Blue)] public Coins Price = 1 << 20;
        [Key(5)] public int[] Berths = Limits.Berths;
        [Key(6)] public System.Int16 @class = -3;
#if false
        [Key(7)] public int Never;
#elif !NOT_DEFINED && (true || OTHER)
        [Key(7)] public string Chosen = @"
#if inside a string";
#else
        [Key(7)] public int Nor;
#endif
    }

    // Names that TypeScript and the library use too.
    [MessagePackObject] public class Map { [Key(0)] public Dictionary<int, Set> Cells = new() { [1] = new Set(), [2] = null }; }
    [MessagePackObject] public class Set { [Key(0)] public HashSet<string> Tags = new() { "a", "b" }; [Key(1)] public Grid Grid = new(); }
    [MessagePackObject] public class Grid { [Key(0)] public short[,] Depths = { { 1, 2, 3 }, { 4, 5, 6 } }; [Key(1)] public Symbol Mark; }
    [MessagePackObject] public struct Symbol { [Key(0)] public string Text; [Key(1)] public int __proto__; }
    [MessagePackObject] public class Codec { [Key(Prefix + nameof(Name))] public string Name = "*/ `${x}` \u2028 \x41\0"; [Key("\"); throw 1; (\"")] public bool Odd = true; }

    [Union(-1, typeof(Flare)), Union(Second, "Harbour.Horn, app"), Union(2, typeof(Loud))]
    public interface ISignal { }
    public abstract class Loud : ISignal { }
    [MessagePackObject] public class Flare : ISignal { [Key(0)] public int Kind = 4; [Key(1)] public ISignal Then = new Horn(); }
    [MessagePackObject] public class Horn : Loud { [Key(0)] public List<ISignal> Echoes = new(); }
}
