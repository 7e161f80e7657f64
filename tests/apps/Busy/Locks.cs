using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Busy;

static class Locks
{
    static readonly object Till = new();

    /// <summary>Makes WaitForTill wait three times for a lock that another thread holds for 400 ms.</summary>
    public static void Contend()
    {
        long waited = 0;
        for (int i = 0; i < 3; i++)
        {
            using var taken = new ManualResetEventSlim();
            var holder = new Thread(() =>
            {
                lock (Till)
                {
                    taken.Set();
                    Thread.Sleep(400);
                }
            });
            holder.Start();
            taken.Wait();
            waited += WaitForTill();
            holder.Join();
        }
        Program.Answer("waited-ns", waited);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long WaitForTill()
    {
        var clock = Stopwatch.StartNew();
        lock (Till) return clock.Elapsed.Ticks * 100;
    }
}
