using System;
using System.Diagnostics;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Waits;

/// <summary>The main thread sleeps, waits for a lock, reads a socket and computes. Three others never wake.</summary>
static class Places
{
    public const MethodImplOptions Kept = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;

    static readonly object Gate = new();
    static readonly SemaphoreSlim Asked = new(0), Held = new(0);

    [DllImport("libc", EntryPoint = "socketpair")]
    static extern int SocketPair(int domain, int type, int protocol, int[] ends);

    static Socket[] Connected()
    {
        int[] ends = new int[2];
        SocketPair(1, 1, 0, ends);
        return Array.ConvertAll(ends, end => new Socket(new SafeSocketHandle(end, true)));
    }

    public static Action Prepare()
    {
        Socket[] busy = Connected(), silent = Connected();
        Program.Start("holder", Hold);
        Program.Start("server", () => Serve(busy[1]));
        Program.Start("sleeper", SleepForever);
        Program.Start("waiter", WaitForever);
        Program.Start("reader", () => ReadForever(silent));
        return () => Round(busy[0]);
    }

    static void Round(Socket socket)
    {
        long time = Stopwatch.GetTimestamp();
        Sleep();
        Account.Charge(nameof(Sleep), time);
        Asked.Release();
        Held.Wait();
        time = Stopwatch.GetTimestamp();
        Lock();
        time = Account.Charge(nameof(Lock), time);
        Read(socket);
        time = Account.Charge(nameof(Read), time);
        Compute();
        Account.Charge(nameof(Compute), time);
    }

    [MethodImpl(Kept)]
    static void Sleep() => Thread.Sleep(40);

    [MethodImpl(Kept)]
    static void Lock()
    {
        lock (Gate) { }
    }

    [MethodImpl(Kept)]
    static void Read(Socket socket)
    {
        socket.Send(new byte[1]);
        socket.Receive(new byte[1]);
    }

    [MethodImpl(Kept)]
    public static void Compute()
    {
        for (long start = Stopwatch.GetTimestamp(); Stopwatch.GetElapsedTime(start).TotalMilliseconds < 30;) { }
    }

    static void Hold()
    {
        while (true)
        {
            Asked.Wait();
            lock (Gate)
            {
                Held.Release();
                Thread.Sleep(60);
            }
        }
    }

    static void Serve(Socket socket)
    {
        for (byte[] request = new byte[1]; socket.Receive(request) > 0; socket.Send(request)) Thread.Sleep(25);
    }

    [MethodImpl(Kept)]
    static void SleepForever() => Thread.Sleep(Timeout.Infinite);

    [MethodImpl(Kept)]
    static void WaitForever() => new ManualResetEventSlim().Wait();

    [MethodImpl(Kept)]
    static void ReadForever(Socket[] ends) => ends[0].Receive(new byte[1]);
}
