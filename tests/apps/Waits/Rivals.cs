using System;
using System.IO;
using System.Threading;

namespace Waits;

/// <summary>More threads compute than there are CPUs. The scheduler itself says how long the main one queued.</summary>
static class Rivals
{
    static volatile bool racing;

    public static Action Prepare()
    {
        for (int rival = 0; rival < 2; rival++) Program.Start("rival", Race);
        return () =>
        {
            (double ran, double queued) = Scheduled();
            racing = true;
            for (int lap = 0; lap < 10; lap++) Places.Compute();
            racing = false;
            (double ranNow, double queuedNow) = Scheduled();
            Account.Add("Ran", ranNow - ran);
            Account.Add("Queued", queuedNow - queued);
        };
    }

    static void Race()
    {
        while (true)
        {
            if (!racing) Thread.Sleep(5);
        }
    }

    static (double, double) Scheduled()
    {
        string[] nanoseconds = File.ReadAllText("/proc/thread-self/schedstat").Split(' ');
        return (long.Parse(nanoseconds[0]) / 1e6, long.Parse(nanoseconds[1]) / 1e6);
    }
}
