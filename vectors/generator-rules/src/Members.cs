using System;
using System.Collections.Generic;
using System.Runtime.Serialization;
using MessagePack;

namespace Harbour.Members;

[MessagePackObject]
public class Crate
{
    [Key("baseField")] public int A = 1;
    [Key("baseProperty")] public virtual int B { get; set; } = 2;
    [NonSerialized] public int Skipped;
    [IgnoreDataMember] public int AlsoSkipped { get; set; }
}

// It inherits the attribute. Every property comes before every field.
public class Barrel : Crate
{
    [Key("ownField")] public int C = 3;
    [Key("ownProperty")] public int D { get; set; } = 4;
    public override int B { get; set; } = 5;
}

[MessagePackObject(true)]
public class Log
{
    public int Field = 1;
    public virtual int Overridden { get; set; } = 2;
    public int Property { get; set; } = 3;
    public readonly int ReadOnly = 4;
    public int PrivateSetter { get; private set; } = 5;
    public int Computed => 6;
    [Key("renamed")] public int Keyed = 7;
}

public class Diary : Log
{
    public int Later = 8;
    public int Init { get; init; } = 9;
    public override int Overridden { get; set; } = 10;
}

[MessagePackObject(AllowPrivate = true)]
public partial class Safe
{
    [Key(0)] private int code = 1234;
    [Key(1)] internal string Owner { get; set; } = "me";
    [Key(2)] public Barrel Barrel = new();
    [Key(3)] public Diary Diary = new();
    private Safe() { }
}

[MessagePackObject]
public class Shy
{
    [Key(0)] public int Seen = 1;
    [Key(1)] private int unseen = 2;
    [Key(2)] public int Fixed { get; private set; } = 3;
    [Key(3)] public static int Shared = 4;
}

[DataContract]
public class Ordered
{
    [DataMember(Order = 2)] public int B = 2;
    [DataMember(Order = 0)] public int A { get; set; } = 1;
    public int Unmarked = 3;
}

[DataContract]
public class Titled
{
    [DataMember(Name = "first")] public int A = 1;
    [DataMember] public int B { get; set; } = 2;
}

[MessagePackObject] public class NoSlots { }
[MessagePackObject(true)] public class NoKeys { }

[MessagePackObject]
public class Hold
{
    private int depth = 12;
    [Key(0)] public int Depth { get => depth; set => depth = value; }
    [Key(1)] public List<int> Tiers;
    [Key(2)] public string Label = "initialiser";
    [Key(3)] public double Ratio;

    public Hold() : this("constructor") { Tiers = new List<int>(8) { 1, 2 }; Depth = Depth + 1; }
    private Hold(string label) { var half = 0.5; (Label, this.Ratio) = (label, half * 3); }
}

[MessagePackObject]
public class Manifest
{
    [Key(0)] public IReadOnlyList<int> Items { get; }
    [Key(2)] public string Port { get; }
    [Key(3)] public int Pages { get; set; } = 3;

    public Manifest(string wrongType, int b, int c) { }
    public Manifest(IEnumerable<int> items, string port) { Items = null; Port = port ?? "home"; }
    public Manifest() { Pages = 99; }
}

[MessagePackObject] public record Vessel([property: Key(0)] int Tons) { [Key(2)] public string Flag { get; set; } = "none"; }
[MessagePackObject] public record Tug(int Tons, [property: Key(1)] float Pull) : Vessel(Tons) { [Key(3)] public Vessel Towing { get; set; } = new Vessel(7) { Flag = "red" }; }

[MessagePackObject]
public struct Gauge
{
    [Key(0)] public int Level = 5;
    public Gauge() { }
}

[MessagePackObject] public class Panel { [Key(0)] public Gauge Zeroed; [Key(1)] public Gauge Made = new(); [Key(2)] public Gauge Default = default; [Key(3)] public Gauge Full = Filled(); static Gauge Filled() => new() { Level = 9 }; }

[MessagePackObject]
public class Box<T>
{
    [Key(0)] public T[] Many = new T[2];
    [Key(1)] public Box<T> Next;
    [Key(2)] public Lid Top = new();
    [MessagePackObject] public class Lid { [Key(0)] public T Label; }
}

[MessagePackObject] public class Maybe<T> where T : struct { [Key(0)] public T? Value; }
[MessagePackObject] public class Tin : Box<long> { [Key(3)] public Box<byte> Bytes = new(); [Key(4)] public Box<Box<string>> Nested = new(); [Key(5)] public Maybe<int> Maybe = new(); }
