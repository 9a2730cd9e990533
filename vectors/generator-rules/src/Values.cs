using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Collections.Immutable;
using System.Collections.ObjectModel;
using System.Numerics;
using MessagePack;
using MessagePack.Formatters;

namespace Harbour.Values
{
    [Flags] public enum Rights : uint { None, Read = 0b1, Write = Read << 1, Top = 1u << 31, All = ~0u, Most = All & ~Write }

    [MessagePackObject]
    public class Numbers
    {
        [Key(0)] public int Divided = -7 / 2 + 7 % -4;
        [Key(1)] public float Third = 1f / 3;
        [Key(2)] public double Widened = 0.1f;
        [Key(3)] public int Wrapped = unchecked((int)0xFFFFFFFE);
        [Key(4)] public long Least = long.MinValue;
        [Key(5)] public ulong Most = ulong.MaxValue - 1;
        [Key(6)] public float Huge = float.PositiveInfinity;
        [Key(7)] public double NotANumber = double.NaN;
        [Key(8)] public double NegativeZero = -0.0;
        [Key(9)] public decimal Price = -1.50e1m;
        [Key(10)] public decimal Whole = 3;
        [Key(11)] public byte Letter = (byte)'A' + 1;
        [Key(12)] public int Cut = (int)-2.9;
        [Key(13)] public Rights Rights = Rights.Most ^ Rights.Read;
        [Key(14)] public Rights NoRights = 0;
        [Key(15)] public int Chosen = 2 > 1 ? -2147483648 : 0;
        [Key(16)] public float Pi = (float)Math.PI * 2;
        [Key(17)] public int? Some = 5;
        [Key(18)] public char Tab = '\t';
        [Key(19)] public int Shifted = -16 >>> 28;
    }

    [MessagePackObject]
    public class Texts
    {
        private const string Port = "Leith";
        [Key(0)] public string Joined = "to " + Port + '!' + 2;
        [Key(1)] public string Interpolated = $"{{{Port}}}\n";
        [Key(2)] public string Raw = """
            one "quoted"
              two
            """;
        [Key(3)] public string Wide = "\U0001F6A2";
        [Key(4)] public Guid Id = new Guid("0F8FAD5B-D9CB-469F-A165-70867728950E");
        [Key(5)] public Version Version = new(1, 2, 3);
        [Key(6)] public Uri Home = new Uri("https://example.com/a");
        [Key(7)] public TimeSpan Wait = TimeSpan.FromMinutes(1.5);
        [Key(8)] public TimeSpan Watch = new TimeSpan(4, 0, 30);
        [Key(9)] public DateTime Launched = new DateTime(1999, 12, 31);
        [Key(10)] public DateTime Never = DateTime.MaxValue;
        [Key(11)] public object Boxed = "text";
        [Key(12)] public object BoxedNumber = 3;
        [Key(13)] public DayOfWeek Day = DayOfWeek.Friday;
    }

    [MessagePackObject]
    public class Zeros
    {
        [Key(0)] public BigInteger Big;
        [Key(1)] public Vector3 Vector = Vector3.One;
        [Key(2)] public Quaternion Turn = Quaternion.Identity;
        [Key(3)] public Matrix3x2 Matrix;
        [Key(4)] public Complex Complex = new(1, 2);
        [Key(5)] public KeyValuePair<string, int> Pair;
        [Key(6)] public (int, int, int, int, int, int, int, int, string) Long;
        [Key(7)] public DateTimeOffset Local;
        [Key(8), MessagePackFormatter(typeof(NativeGuidFormatter))] public Guid Guid;
        [Key(9), MessagePackFormatter(typeof(NativeDecimalFormatter))] public decimal Decimal = 1.5m;
        [Key(10), MessagePackFormatter(typeof(NativeDateTimeFormatter))] public DateTime Time;
        [Key(11), MessagePackFormatter(typeof(ForceInt32BlockFormatter))] public int Wide = 1;
        [Key(12)] public Memory<byte> Memory;
        [Key(13)] public ArraySegment<byte> Segment;
        [Key(14)] public ImmutableArray<int> Unset;
    }

    [MessagePackObject]
    public class Collections
    {
        [Key(0)] public List<byte> ByteList = new() { 1, 200 };
        [Key(1)] public byte[] Bytes = { 1, 200 };
        [Key(2)] public sbyte[] Signed = new sbyte[] { -1 };
        [Key(3)] public int[][,] Grids = { new int[1, 2], null };
        [Key(4)] public bool[,,] Cube = new bool[1, 2, 1];
        [Key(5)] public IEnumerable<string> Empty = Array.Empty<string>();
        [Key(6)] public IReadOnlyDictionary<string, float[]> Map = new Dictionary<string, float[]>(StringComparer.Ordinal) { { "a", new[] { 1f, 2 } } };
        [Key(7)] public LinkedList<int> Linked = new();
        [Key(8)] public SortedDictionary<int, int> Sorted = new() { [1] = 2 };
        [Key(9)] public ConcurrentDictionary<Guid, int> Concurrent = new();
        [Key(10)] public ObservableCollection<int> Observed = [1, 2];
        [Key(11)] public ImmutableList<int> Immutable = ImmutableList<int>.Empty;
        [Key(12)] public (string Name, double Depth) Tuple = ("reef", 2);
        [Key(13)] public Tuple<int, string> Old = new Tuple<int, string>(1, "a");
        [Key(14)] public SortedSet<int> Set = new();
        [Key(15)] public ArrayList Objects = new();
        [Key(16)] public Collection<int> Plain = new() { 1 };
        [Key(17)] public int?[] Holes = { 1, null };
        [Key(18)] public Queue<int> Copied = new Queue<int>(new[] { 4, 5 });
    }
}
