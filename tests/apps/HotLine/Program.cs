using System;
using System.Diagnostics;
using System.Numerics;
using System.Runtime.CompilerServices;

/// <summary><c>HotLine SECONDS</c> spends nearly all its time on one line, once it has been given a line of input.</summary>
static class Program
{
    static void Main(string[] args)
    {
        Price(1);
        Console.WriteLine("ready");
        Console.ReadLine();
        var clock = Stopwatch.StartNew();
        while (clock.Elapsed.TotalSeconds < double.Parse(args[0]))
        {
            Price(2000);
            BigInteger.Pow(3, 2000);
        }
        Console.WriteLine("done");
        Console.ReadLine();
    }

    static double total;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Price(int count)
    {
        for (int item = 1; item <= count; item++)
        {
            total += item;
            total = Math.Pow(total, 0.5) + Math.Sin(total) + Math.Log(total + 2); // the hot line
            total += 3;
        }
    }
}
