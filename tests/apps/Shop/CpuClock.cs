using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;

namespace Shop;

/// <summary>The kernel's own account of the main thread's CPU time, which a profile must agree with.</summary>
static class CpuClock
{
    const int ThreadCpuTime = 3;
    static readonly Dictionary<string, long> Nanoseconds = new();

    [DllImport("libc", EntryPoint = "clock_gettime")]
    static extern unsafe int GetTime(int clock, long* secondsAndNanoseconds);

    public static unsafe long Now()
    {
        long* time = stackalloc long[2];
        GetTime(ThreadCpuTime, time);
        return time[0] * 1_000_000_000 + time[1];
    }

    /// <summary>Charges the time since <paramref name="start"/> to a method, and returns the present.</summary>
    public static long Charge(string method, long start)
    {
        long now = Now();
        Nanoseconds[method] = Nanoseconds.GetValueOrDefault(method) + now - start;
        return now;
    }

    public static void Set(string name, long nanoseconds) => Nanoseconds[name] = nanoseconds;

    public static void Reset() => Nanoseconds.Clear();

    /// <summary>One line of JSON: the rounds done, and each method's milliseconds.</summary>
    public static string Report(long rounds) =>
        $"{{\"rounds\": {rounds}, \"ms\": {{{string.Join(", ", Nanoseconds.Select(Member))}}}}}";

    static string Member(KeyValuePair<string, long> entry) =>
        FormattableString.Invariant($"\"{entry.Key}\": {entry.Value / 1e6:F3}");
}
