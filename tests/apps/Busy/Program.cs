using System;
using System.Collections.Generic;
using System.Linq;

namespace Busy;

/// <summary>
/// Runtime events with known answers: <c>Busy WORKLOAD[,WORKLOAD...] [--gated]</c>.
/// It prints <c>ready</c>, runs each workload once, and prints what it measured itself as one line of JSON.
/// With <c>--gated</c> it does so for each line of input, and exits when the input ends.
/// </summary>
static class Program
{
    static readonly Dictionary<string, Action> Workloads = new()
    {
        ["gc"] = Memory.Collect,
        ["alloc"] = Memory.Allocate,
        ["exceptions"] = Faults.ThrowAll,
        ["deep"] = Faults.SleepDeep,
        ["contention"] = Locks.Contend,
        ["events"] = Orders.WriteAll,
        ["counters"] = Orders.Count,
    };

    static readonly SortedDictionary<string, long> Answers = new(StringComparer.Ordinal);

    public static void Answer(string name, long value) => Answers[name] = value;

    static int Main(string[] args)
    {
        string[] names = args.Length > 0 ? args[0].Split(',') : new[] { "" };
        if (!names.All(Workloads.ContainsKey))
        {
            Console.Error.WriteLine($"usage: Busy {string.Join(",", Workloads.Keys)} [--gated]");
            return 2;
        }
        Orders.Log.IsEnabled();
        Console.WriteLine("ready");
        if (args.Contains("--gated"))
        {
            while (Console.ReadLine() != null) Run(names);
        }
        else
        {
            Run(names);
        }
        return 0;
    }

    static void Run(string[] names)
    {
        Answers.Clear();
        foreach (string name in names) Workloads[name]();
        Console.WriteLine("{" + string.Join(", ", Answers.Select(answer => $"\"{answer.Key}\": {answer.Value}")) + "}");
    }
}
