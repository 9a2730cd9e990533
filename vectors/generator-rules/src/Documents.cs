using System;
using System.Collections.Generic;
using GameCult.Caching;
using MessagePack;

namespace Harbour.Documents
{
    [CultDocument(Name, schemaVersion: Name + ".v2"), MessagePackObject]
    public class Port
    {
        public const string Name = "harbour.port";
        [Key(0), CultName, CultIndex(" ")] public string title;
        [Key(1)] public List<CultRecordRef<Port>> Unmarked;
        [Key(2), CultReference(typeof(Port))] public string ByKey;
        [Key(3), CultReference(many: true)] public Dictionary<CultRecordRef<Port>, int> Untargeted;
        [Key(4)] public int Computed => 1;
        [Key(5)] public (int, string) Pair;
        [Key(6)] public Members.Box<int>.Lid Lid;
        [Key(7)] public float[,] Grid;
        [Key(8)] public byte[][] Jagged;
        [Key(9), CultIndex("id")] public Guid ID;
        [Key(10)] public int[][,] Mixed;
    }

    [CultDocument("harbour.notice", "harbour.notice.v1"), CultGlobal, MessagePackObject(true)]
    public class Notice
    {
        public string Heading { get; set; }
        public int Views;
    }

    [CultDocument("harbour.rota", "harbour.rota.v1"), MessagePackObject]
    public class Rota
    {
        [Key(0)] public CultRecordRef<Port>[] Calls;
    }
}

namespace Harbour.Documents
{
    [CultDocument("harbour.cargo", "harbour.cargo.v1"), Union(0, typeof(Fish)), MessagePackObject]
    public abstract class Cargo { [Key(0), CultName] public string Owner; }
    public class Fish : Cargo { [Key(1)] public int Crates = 2; }
}
