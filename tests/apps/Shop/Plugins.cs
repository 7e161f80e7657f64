using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Shop;

/// <summary>
/// Loads, runs and unloads one assembly after another.
/// RedPlugin is called only by CallRed, and BluePlugin by CallBlue, so a wrong name shows.
/// </summary>
static class Plugins
{
    public static void Round()
    {
        Shares.Sink += CallRed();
        Generated.Unload();
        Shares.Sink += CallBlue();
        Generated.Unload();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong CallRed() => Load("Red")(8_000_000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong CallBlue() => Load("Blue")(8_000_000) + 1;

    static Func<int, ulong> Load(string colour)
    {
        var assembly = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName($"{colour}Plugin"), AssemblyBuilderAccess.RunAndCollect);
        TypeBuilder type = assembly.DefineDynamicModule($"{colour}Plugin").DefineType("Plugin", TypeAttributes.Public);
        MethodBuilder method = type.DefineMethod(colour, MethodAttributes.Public | MethodAttributes.Static, typeof(ulong), new[] { typeof(int) });
        Generated.EmitLoop(method.GetILGenerator());
        return (Func<int, ulong>)type.CreateType()!.GetMethod(colour)!.CreateDelegate(typeof(Func<int, ulong>));
    }
}
