using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Night;

/// <summary>
/// A service that is nearly idle until it is told to misbehave. It prints <c>ready</c>, and then <c>done</c>
/// after each line of input: <c>spin</c>, <c>grow</c>, <c>pause</c>, <c>throw MESSAGE</c>, <c>churn</c>,
/// <c>flood COUNT</c> or <c>crash</c>.
/// </summary>
static class Program
{
    static readonly List<object> Kept = new();
    static ulong sink;

    static void Main()
    {
        Flood.Log.IsEnabled();
        Forever(Routine);
        // Until then the runtime is still compiling.
        Thread.Sleep(500);
        Console.WriteLine("ready");
        while (Console.ReadLine() is string line)
        {
            string[] words = line.Split(' ', 2);
            switch (words[0])
            {
                case "spin": for (int i = 0; i < 8; i++) Forever(Spike); break;
                case "grow": Grow(); break;
                case "pause": Pause(); break;
                case "throw": try { Fail(words[1]); } catch (TimeoutException) { } break;
                case "churn": Forever(Churn); break;
                case "flood": Flood.Log.Pour(int.Parse(words[1])); break;
                case "crash": Fail("fatal"); break;
            }
            Console.WriteLine("done");
        }
    }

    static void Forever(Action round) => new Thread(() => { while (true) round(); }) { IsBackground = true }.Start();

    /// <summary>Compiled once, at the start, and about a fiftieth of a CPU ever after.</summary>
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Routine()
    {
        Work(2);
        Thread.Sleep(100);
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void Spike() => Work(10);

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Work(int millions)
    {
        ulong value = sink;
        for (int i = 0; i < millions * 1_000_000; i++) value = value * 31 + 7;
        sink = value;
    }

    static void Grow()
    {
        var block = new byte[200 << 20];
        Array.Fill(block, (byte)1);
        Kept.Add(block);
    }

    /// <summary>Makes the heap larger until one collection takes over 60 ms.</summary>
    static void Pause()
    {
        for (var paused = TimeSpan.Zero; paused.TotalMilliseconds < 60;)
        {
            object[]? chain = null;
            for (int i = 0; i < 1_000_000; i++) chain = new object[] { chain! };
            Kept.Add(chain!);
            TimeSpan before = GC.GetTotalPauseDuration();
            GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
            paused = GC.GetTotalPauseDuration() - before;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fail(string message) => throw new TimeoutException(message);

    /// <summary>A short thread, a short process, methods with long names that are soon unloaded, and events.</summary>
    static void Churn()
    {
        var thread = new Thread(ShortLived) { Name = "short-lived" };
        thread.Start();
        thread.Join();
        using (var child = Process.Start("/bin/true")) child.WaitForExit();
        for (int i = 0; i < 4; i++)
        {
            var method = new DynamicMethod(new string('m', 8000), null, null);
            method.GetILGenerator().Emit(OpCodes.Ret);
            method.CreateDelegate<Action>()();
        }
        Flood.Log.Pour(10);
        GC.Collect();
        Thread.Sleep(10);
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void ShortLived() => Work(2);
}

/// <summary>The provider <c>Night-Flood</c>, whose events take 2 KB each.</summary>
[EventSource(Name = "Night-Flood")]
sealed class Flood : EventSource
{
    public static readonly Flood Log = new();
    static readonly string Ballast = new('x', 1000);

    [Event(1)]
    void Drop(int number, string ballast) => WriteEvent(1, number, ballast);

    [NonEvent]
    public void Pour(int count)
    {
        for (int i = 0; i < count; i++) Drop(i, Ballast);
    }
}
