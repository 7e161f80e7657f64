using System;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Shop;

/// <summary>Stacks of the shapes that defeat a frame-pointer walk, each with a known chain.</summary>
static class Shapes
{
    interface IPrice { int Of(int item); }
    sealed class Net : IPrice { public int Of(int item) => item + 1; }
    sealed class Gross : IPrice { public int Of(int item) => item * 3; }
    sealed class Free : IPrice { public int Of(int item) => 0; }

    static readonly IPrice[] Prices = { new Net(), new Gross(), new Free() };
    static long sink;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Round()
    {
        sink += TinyCalls();
        sink += Dispatch();
        sink += Funclets();
        sink += BigFrame();
    }

    /// <summary>So short that most samples land in a prolog or an epilog, and optimized to have no frame.</summary>
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static int TinyCalls()
    {
        int sum = 0;
        for (int i = 0; i < 200_000; i++) sum += Outer(i);
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static int Outer(int value) => Middle(value) + value;

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static int Middle(int value) => Inner(value) ^ value;

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static int Inner(int value) => value * 7;

    /// <summary>Calls through the runtime's dispatch stubs.</summary>
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static int Dispatch()
    {
        int sum = 0;
        for (int i = 0; i < 200_000; i++) sum += Prices[i % 3].Of(i);
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Funclets()
    {
        ulong sum = 0;
        try
        {
            try { throw new TimeoutException(); }
            finally { sum += InFinally(); }
        }
        catch (TimeoutException) { sum += InCatch(); }
        return (long)sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong InFinally() => Shares.Spin(300_000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong InCatch() => Shares.Spin(300_000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long BigFrame()
    {
        Span<byte> scratch = stackalloc byte[6000 + (int)(sink & 7)];
        return (long)Shares.Spin(300_000) + scratch[9];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void FaultRound()
    {
        try { sink += Dereference(null!); }
        catch (NullReferenceException) { sink++; }
    }

    /// <summary>Its first instruction is the load that faults.</summary>
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static int Dereference(string text) => text.Length;

    /// <summary>Sixty frames of a kilobyte each: deeper than the copied stack, within the kernel's chain.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void DeepRound()
    {
        // This gives it a frame. Without one it would hide its caller from the chain.
        Span<long> results = stackalloc long[1 + (int)(sink & 1)];
        sink += results[0] = Descend(60);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Descend(int depth)
    {
        Span<long> padding = stackalloc long[128];
        padding[depth] = depth == 0 ? (long)Shares.Spin(2_000_000) : Descend(depth - 1);
        return padding[depth];
    }

    /// <summary>Starts 500 threads that each work a little, then sleep.</summary>
    public static Action ManyThreads()
    {
        for (int i = 0; i < 500; i++)
        {
            new Thread(() => { for (; ; Thread.Sleep(250)) Shares.Sink += Shares.Spin(200_000); }) { IsBackground = true }.Start();
        }
        return Checkout.Round;
    }
}
