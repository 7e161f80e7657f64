using System;
using System.Collections.Generic;
using System.Globalization;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Text;

namespace Shop;

/// <summary>Workloads whose captures are compared with others.</summary>
static class Comparisons
{
    public static ulong Sink;

    public static void Before() => Sink += Price(1_000_000) + Ship(1_000_000) + Tax(200_000);

    /// <summary>Tax is slower, but still the lightest of the three.</summary>
    public static void After() => Sink += Price(1_000_000) + Ship(1_000_000) + Tax(700_000);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Price(int steps)
    {
        ulong state = 1;
        for (int i = 0; i < steps; i++) state = state * 6364136223846793005 + (state >> 29);
        return state;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Ship(int steps)
    {
        ulong state = 2;
        for (int i = 0; i < steps; i++) state = state * 6364136223846793005 + (state >> 29);
        return state;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Tax(int steps)
    {
        ulong state = 3;
        for (int i = 0; i < steps; i++) state = state * 6364136223846793005 + (state >> 29);
        return state;
    }

    /// <summary>Keeps GetCustomAttributes on the stack, which otherwise leaves at once by a tail call.</summary>
    sealed class SlowType : TypeDelegator
    {
        public override Type UnderlyingSystemType
        {
            get
            {
                Sink += Shares.Spin(100);
                return typeof(ObsoleteAttribute);
            }
        }
    }

    /// <summary>Calls methods that the .NET Framework has too. Unoptimized, so that none is inlined.</summary>
    [MethodImpl(MethodImplOptions.NoOptimization)]
    public static unsafe void Framework()
    {
        var (text, letters, obsolete) = (new StringBuilder(), new char[2000], new SlowType());
        for (int i = 0; i < 1000; i++)
        {
            Sink += (ulong)DateTime.Now.Ticks;
            Sink += (ulong)string.Format(CultureInfo.InvariantCulture, "{0}", new object[] { i }).Length;
            Sink += (ulong)new Dictionary<string, object>(100, StringComparer.Ordinal).Count;
            Sink += (ulong)typeof(Comparisons).Assembly.GetCustomAttributes(obsolete, false).Length;
            fixed (char* start = letters) text.Clear().Append(start, letters.Length);
        }
    }
}
