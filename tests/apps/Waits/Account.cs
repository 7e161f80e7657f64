using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;

namespace Waits;

/// <summary>The main thread's wall-clock milliseconds, or other amounts, by method.</summary>
static class Account
{
    static readonly Dictionary<string, double> Amounts = new();

    public static void Add(string method, double amount) => Amounts[method] = Amounts.GetValueOrDefault(method) + amount;

    /// <summary>Charges the time since <paramref name="start"/> to a method, and returns the present.</summary>
    public static long Charge(string method, long start)
    {
        long now = Stopwatch.GetTimestamp();
        Add(method, Stopwatch.GetElapsedTime(start, now).TotalMilliseconds);
        return now;
    }

    public static void Reset() => Amounts.Clear();

    public static string Report(long rounds) =>
        $"{{\"rounds\": {rounds}, \"ms\": {{{string.Join(", ", Amounts.Select(Member))}}}}}";

    static string Member(KeyValuePair<string, double> entry) =>
        FormattableString.Invariant($"\"{entry.Key}\": {entry.Value:F3}");
}
