using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Threading;

namespace Store;

public sealed record Product(int Id, string Name, int Aisle, decimal Price);

/// <summary>Each request runs Answer, then a step, then its helper. None is inlined or tail-called.</summary>
static class Catalog
{
    static readonly Product[] Products =
        Enumerable.Range(0, 600).Select(id => new Product(id, $"product-{id}", id % 9, id * 37 % 101)).ToArray();
    static long requests, searching, rendering;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static byte[] Answer(int aisle)
    {
        // Each step's interval also holds one reading of the clock, a system call that is a seventh of Search.
        long before = ThreadTime(), start = ThreadTime(), reading = start - before;
        List<Product> found = Search(aisle);
        long middle = ThreadTime();
        byte[] json = Render(found);
        Interlocked.Add(ref rendering, ThreadTime() - middle - reading);
        Interlocked.Add(ref searching, middle - start - reading);
        Interlocked.Increment(ref requests);
        return json;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static List<Product> Search(int aisle) => SearchProducts(aisle) ?? throw new InvalidOperationException();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static List<Product>? SearchProducts(int aisle) =>
        Products.Where(product => product.Aisle == aisle).OrderBy(product => product.Price).ToList() is { Count: > 0 } found ? found : null;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static byte[] Render(List<Product> found) => RenderProducts(found) ?? throw new InvalidOperationException();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static byte[]? RenderProducts(List<Product> found) =>
        JsonSerializer.SerializeToUtf8Bytes(found) is { Length: > 0 } json ? json : null;

    /// <summary>The milliseconds of each step, and as <c>Run</c> those of the whole process.</summary>
    public static string TakeReport(TimeSpan process) => JsonSerializer.Serialize(new
    {
        rounds = Interlocked.Exchange(ref requests, 0),
        ms = new
        {
            Search = Interlocked.Exchange(ref searching, 0) / 1e6,
            Render = Interlocked.Exchange(ref rendering, 0) / 1e6,
            Run = process.TotalMilliseconds,
        },
    });

    static unsafe long ThreadTime()
    {
        const int ThreadCpuClock = 3;
        long* time = stackalloc long[2];
        clock_gettime(ThreadCpuClock, time);
        return time[0] * 1_000_000_000 + time[1];
    }

    [DllImport("libc")]
    static extern unsafe int clock_gettime(int clock, long* time);
}
