using System;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Busy;

sealed class OutOfStockException(string message) : Exception(message);

static class Faults
{
    /// <summary>Throws 120 exceptions from Reserve, with two messages, and 30 from Validate.</summary>
    public static void ThrowAll()
    {
        Program.Answer("no apples", Repeat(100, () => Reserve("apples")));
        Program.Answer("no Äpfel", Repeat(20, () => Reserve("Äpfel")));
        Program.Answer("bad order", Repeat(30, Validate));
    }

    /// <summary>Sleeps below more frames than the runtime records.</summary>
    public static void SleepDeep() => Program.Answer("depth", Descend(150));

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Descend(int depth)
    {
        if (depth > 0) return Descend(depth - 1) + 1;
        Thread.Sleep(100);
        return 0;
    }

    static int Repeat(int times, Action action)
    {
        int caught = 0;
        for (int i = 0; i < times; i++)
        {
            try { action(); }
            catch (Exception) { caught++; }
        }
        return caught;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Reserve(string goods) => throw new OutOfStockException($"no {goods}");

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Validate() => throw new InvalidOperationException("bad order");
}
