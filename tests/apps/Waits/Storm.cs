using System;
using System.Diagnostics;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Waits;

/// <summary>The main thread trades bytes with others through pipes, which takes two switches each time.</summary>
static unsafe class Storm
{
    const int Trades = 5000;

    [DllImport("libc")] static extern int pipe(int[] ends);
    [DllImport("libc")] static extern nint read(int file, byte* bytes, nint length);
    [DllImport("libc")] static extern nint write(int file, byte* bytes, nint length);

    /// <summary>With <paramref name="naps"/>, a rare long wait hides among the short.</summary>
    public static Action Prepare(int pairs, bool naps)
    {
        (int To, int From)[] partners = Enumerable.Range(0, pairs).Select(_ => StartPartner()).ToArray();
        return () =>
        {
            long time = Stopwatch.GetTimestamp();
            do
            {
                Trade(partners, Trades);
                Account.Add("Switches", 2 * Trades);
            }
            while (naps && Stopwatch.GetElapsedTime(time).TotalMilliseconds < 400);
            time = Account.Charge(nameof(Trade), time);
            if (!naps) return;
            Nap();
            Account.Charge(nameof(Nap), time);
        };
    }

    /// <summary>Most of the time goes to waits that are one switch in thousands, and over before they are reported.</summary>
    public static Action PrepareDozes()
    {
        (int To, int From)[] partners = { StartPartner() };
        return () =>
        {
            Trade(partners, Trades / 5);
            long time = Stopwatch.GetTimestamp();
            Doze();
            Account.Charge(nameof(Doze), time);
        };
    }

    static (int, int) StartPartner()
    {
        int[] there = new int[2], back = new int[2];
        pipe(there);
        pipe(back);
        Program.Start("partner", () => Echo(there[0], back[1]));
        return (there[1], back[0]);
    }

    [MethodImpl(Places.Kept)]
    static void Echo(int from, int to)
    {
        byte token;
        while (read(from, &token, 1) == 1) write(to, &token, 1);
    }

    [MethodImpl(Places.Kept)]
    static void Trade((int To, int From)[] partners, int trades)
    {
        byte token = 0;
        for (int trade = 0; trade < trades; trade++)
        {
            (int to, int from) = partners[trade % partners.Length];
            write(to, &token, 1);
            read(from, &token, 1);
        }
    }

    /// <summary>Far longer than a trade takes even when other load starves the partner.</summary>
    [MethodImpl(Places.Kept)]
    static void Nap() => Thread.Sleep(700);

    [MethodImpl(Places.Kept)]
    static void Doze() => Thread.Sleep(10);
}
