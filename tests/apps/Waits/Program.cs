using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Waits;

/// <summary>
/// Threads that wait in known places: <c>Waits WORKLOAD SECONDS [--gated]</c>. It prints <c>ready</c>, runs, and
/// prints its own account. With <c>--gated</c> it starts on a line of input, and exits when the input ends.
/// </summary>
static class Program
{
    static readonly Dictionary<string, Func<Action>> Workloads = new()
    {
        ["places"] = Places.Prepare,
        ["storm"] = () => Storm.Prepare(pairs: 1, naps: true),
        ["switches"] = () => Storm.Prepare(pairs: 1, naps: false),
        ["crowd"] = () => Storm.Prepare(pairs: 100, naps: false),
        ["dozes"] = Storm.PrepareDozes,
        ["rivals"] = Rivals.Prepare,
        ["faults"] = () => Memory.FaultRound,
        ["hold"] = () => Memory.HoldRound,
    };

    static int Main(string[] args)
    {
        if (args.Length < 2 || !Workloads.TryGetValue(args[0], out Func<Action>? prepare))
        {
            Console.Error.WriteLine($"usage: Waits {string.Join("|", Workloads.Keys)} SECONDS [--gated]");
            return 2;
        }
        bool gated = args.Length > 2;
        Action round = prepare();
        round();
        Console.WriteLine("ready");
        if (gated) Console.ReadLine();
        Run(round, double.Parse(args[1], CultureInfo.InvariantCulture));
        if (gated) AwaitEnd();
        return 0;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Run(Action round, double seconds)
    {
        Account.Reset();
        long start = Stopwatch.GetTimestamp(), rounds = 0;
        for (; Stopwatch.GetElapsedTime(start).TotalSeconds < seconds; rounds++) round();
        Account.Charge("Run", start);
        Console.WriteLine(Account.Report(rounds));
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void AwaitEnd() => Console.In.ReadToEnd();

    public static void Start(string name, ThreadStart body) =>
        new Thread(body) { Name = name, IsBackground = true }.Start();
}
