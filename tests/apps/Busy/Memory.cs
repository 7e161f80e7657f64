using System;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Busy;

sealed class Invoice
{
    public long Number, Net, Tax;
}

sealed class Link
{
    public Link? Next;
}

static class Memory
{
    static object? kept;

    /// <summary>
    /// Sets off collections of every generation and kind. The answers <c>gen0</c> to <c>gen2</c> count them as
    /// <see cref="GC.CollectionCount"/> does, older generations included; <c>first-gc</c> is the first one's number.
    /// </summary>
    public static void Collect()
    {
        int[] before = { GC.CollectionCount(0), GC.CollectionCount(1), GC.CollectionCount(2) };
        TimeSpan paused = GC.GetTotalPauseDuration();
        Link? chain = null;
        for (int i = 0; i < 1_000_000; i++) chain = new Link { Next = chain };
        for (int i = 0; i < 9; i++) GC.Collect(i % 3);

        long background = GC.GetGCMemoryInfo(GCKind.Background).Index;
        GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        for (int i = 0; i < 1000 && GC.GetGCMemoryInfo(GCKind.Background).Index == background; i++) Thread.Sleep(5);
        GC.Collect();
        GC.KeepAlive(chain);

        Program.Answer("first-gc", before[0] + 1);
        for (int i = 0; i < 3; i++) Program.Answer($"gen{i}", GC.CollectionCount(i) - before[i]);
        Program.Answer("gc-pause-ns", (GC.GetTotalPauseDuration() - paused).Ticks * 100);
        Program.Answer("background-gc", GC.GetGCMemoryInfo(GCKind.Background).Index);
        Program.Answer("heap-bytes", GC.GetGCMemoryInfo().HeapSizeBytes);
    }

    /// <summary>Three methods that allocate one type each. The answers are their bytes.</summary>
    public static void Allocate()
    {
        foreach (Action allocate in new Action[] { MakeInvoices, MakeBuffers, MakeLargeTables })
        {
            long before = GC.GetAllocatedBytesForCurrentThread();
            allocate();
            Program.Answer(allocate.Method.Name, GC.GetAllocatedBytesForCurrentThread() - before);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeInvoices()
    {
        for (int i = 0; i < 1_500_000; i++) kept = new Invoice { Number = i, Net = i, Tax = i };
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeBuffers()
    {
        for (int i = 0; i < 30_000; i++) kept = new byte[1000];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeLargeTables()
    {
        for (int i = 0; i < 50; i++) kept = new double[50_000];
    }
}
