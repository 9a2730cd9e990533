// The arena's types, as a Unity client would have them. `deno task arena:model` writes model.ts from this file.
#nullable enable
using GameCult.Caching;
using MessagePack;

namespace Arena
{
    /// <summary>What a player owns. It is stored under the player's name, and everyone may read it.</summary>
    [CultDocument("arena.player", "arena.player.v1"), MessagePackObject]
    public class Player
    {
        [Key(0), CultIndex("gold")] public int Gold;
        [Key(1)] public int Gems;
        /// <summary>What the player will sell one gem for, or 0.</summary>
        [Key(2)] public int Price;
    }

    /// <summary>A player's password. It never leaves the server.</summary>
    [CultDocument("arena.account", "arena.account.v1"), MessagePackObject]
    public class Account
    {
        [Key(0)] public string Salt = "";
        [Key(1)] public string Hash = "";
    }

    /// <summary>Where a player wants to go: -1, 0 or 1 on each axis.</summary>
    [MessagePackObject]
    public struct Steering
    {
        [Key(0)] public sbyte X;
        [Key(1)] public sbyte Y;
    }

    [MessagePackObject]
    public class Position
    {
        [Key(0)] public string Name = "";
        [Key(1)] public float X;
        [Key(2)] public float Y;
    }

    [MessagePackObject]
    public class Purchase
    {
        [Key(0)] public string Seller = "";
        [Key(1)] public int Price;
    }
}
