using System;
using System.Diagnostics.Tracing;
using System.Threading;

namespace Busy;

/// <summary>The provider <c>Busy-Orders</c>, with a field of each type, and two counters.</summary>
[EventSource(Name = "Busy-Orders")]
sealed class Orders : EventSource
{
    public static readonly Orders Log = new();

    readonly DiagnosticCounter[] counters;
    double sold;

    Orders()
    {
        counters = new DiagnosticCounter[]
        {
            new PollingCounter("stock", this, () => 42) { DisplayUnits = "crates" },
            new IncrementingPollingCounter("sold", this, () => sold += 10),
        };
    }

    [Event(1)]
    void Placed(int number, string customer, double price, bool express) => WriteEvent(1, number, customer, price, express);

    [Event(2)]
    void Shipped(Guid parcel, DateTime at, long grams, byte floor, float share, DayOfWeek day) =>
        WriteEvent(2, parcel, at, grams, floor, share, day);

    [Event(3)]
    void Scanned(byte[] code) => WriteEvent(3, code);

    [NonEvent]
    public static void WriteAll()
    {
        for (int i = 1; i <= 3; i++) Log.Placed(i, "Zoë \"Z\"\n\u001b[2J", 9.5 * i, i == 2);
        var leapDay = new DateTime(2024, 2, 29, 12, 30, 15, DateTimeKind.Utc);
        Log.Shipped(new Guid("00112233-4455-6677-8899-aabbccddeeff"), leapDay, -5, 200, 0.1f, DayOfWeek.Friday);
        Log.Scanned(new byte[] { 1, 2, 3 });
        Log.Write("Packed", new { Fragile = true, Box = new { Width = 3, Label = "up" } });
        Scales.Log.Weighed(new[] { 10, 20 }, true, "left");
    }

    /// <summary>Lives long enough for the counters to be read twice.</summary>
    [NonEvent]
    public static void Count()
    {
        Thread.Sleep(2500);
        Program.Answer("counters", Log.counters.Length);
    }
}

/// <summary>The provider <c>Busy-Scales</c>. Only a self-describing source can describe an array.</summary>
[EventSource(Name = "Busy-Scales")]
sealed class Scales() : EventSource(EventSourceSettings.EtwSelfDescribingEventFormat)
{
    public static readonly Scales Log = new();

    [Event(1)]
    public void Weighed(int[] grams, bool tared, string scale) => WriteEvent(1, new object[] { grams, tared, scale });
}
