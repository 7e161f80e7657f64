using System;
using System.Linq;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;

namespace Store;

/// <summary>
/// An ASP.NET Core server to put load on. It prints <c>ready</c>, then the URL to ask for.
/// For each line of input it prints its CPU clocks since the last, and it exits when the input ends.
/// </summary>
static class Program
{
    static async Task Main()
    {
        WebApplicationBuilder builder = WebApplication.CreateBuilder();
        builder.Logging.ClearProviders();
        builder.Services.AddResponseCompression();
        builder.Services.AddAuthorization();
        WebApplication server = builder.Build();
        server.Urls.Add("http://127.0.0.1:0");
        server.UseResponseCompression();
        server.UseAuthorization();
        server.MapGet("/products/{aisle:int}", async (int aisle) =>
        {
            await Task.Yield();
            return Results.Bytes(Catalog.Answer(aisle), "application/json");
        });
        await server.StartAsync();

        Console.WriteLine("ready");
        Console.WriteLine($"{server.Urls.First()}/products/3");
        for (TimeSpan before = Environment.CpuUsage.TotalTime; Console.ReadLine() != null;)
        {
            TimeSpan now = Environment.CpuUsage.TotalTime;
            Console.WriteLine(Catalog.TakeReport(now - before));
            before = now;
        }
        await server.StopAsync();
    }
}
