using System;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Shop;

/// <summary>Burns known shares of CPU.</summary>
static class Shares
{
    public static ulong Sink;
    static int scale = 1;

    /// <summary>Each step may gain or lose a sample, so fewer and longer steps show their shares more exactly.</summary>
    public static Action LongRounds()
    {
        scale = 10;
        return Round;
    }

    public static void Round()
    {
        long time = CpuClock.Now();
        Sink += Half();
        time = CpuClock.Charge(nameof(Half), time);
        Sink += Größe計算();
        time = CpuClock.Charge(nameof(Größe計算), time);
        Sink += Fifth();
        CpuClock.Charge(nameof(Fifth), time);
    }

    /// <summary>Works for 3 ms, then sleeps nine times as long.</summary>
    public static void SleepyRound()
    {
        for (long end = CpuClock.Now() + 3_000_000; CpuClock.Now() < end;) Sink += Spin(20_000);
        Thread.Sleep(27);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Half() => Spin(1_500_000 * scale) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Größe計算() => Spin(900_000 * scale) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Fifth() => Spin(600_000 * scale) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static ulong Spin(int steps)
    {
        ulong state = 1;
        for (int i = 0; i < steps; i++) state = state * 6364136223846793005 + (state >> 29);
        return state;
    }
}
