using GameCult.Caching;
using MessagePack;

[CultDocument("demo.note", "demo.note.v1"), MessagePackObject]
public class Note
{
    [Key(0)] public string Title;
    [Key(1)] public int Votes;
}
