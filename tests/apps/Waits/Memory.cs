using System;
using System.Collections.Generic;
using System.IO;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Waits;

/// <summary>Touches fresh pages, each of which is one fault.</summary>
static unsafe class Memory
{
    const int ReadWrite = 3, PrivateAnonymous = 0x22, NoHugePages = 15;
    static readonly List<FileStream> Files = new();
    static bool isWarm;

    [DllImport("libc")] static extern byte* mmap(nint address, nint length, int access, int flags, int file, nint offset);
    [DllImport("libc")] static extern int madvise(byte* address, nint length, int advice);
    [DllImport("libc")] static extern int munmap(byte* address, nint length);

    public static void FaultRound()
    {
        TouchMany();
        TouchFew();
    }

    /// <summary>Takes 200 MB and 50 files for good, the first time after the warm-up.</summary>
    public static void HoldRound()
    {
        if (isWarm && Files.Count == 0)
        {
            Touch(200_000_000 / Environment.SystemPageSize, keep: true);
            while (Files.Count < 50) Files.Add(File.OpenRead("/dev/null"));
        }
        isWarm = true;
        Places.Compute();
    }

    [MethodImpl(Places.Kept)]
    static void TouchMany() => Account.Add(nameof(TouchMany), Touch(3000, keep: false));

    [MethodImpl(Places.Kept)]
    static void TouchFew() => Account.Add(nameof(TouchFew), Touch(1000, keep: false));

    static int Touch(int pages, bool keep)
    {
        nint length = (nint)pages * Environment.SystemPageSize;
        byte* start = mmap(0, length, ReadWrite, PrivateAnonymous, -1, 0);
        madvise(start, length, NoHugePages);
        for (nint offset = 0; offset < length; offset += Environment.SystemPageSize) start[offset] = 1;
        if (!keep) munmap(start, length);
        return pages;
    }
}
