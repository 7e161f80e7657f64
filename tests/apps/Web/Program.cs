using System;
using System.Linq;
using System.Net.Http;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

namespace Web;

/// <summary>
/// An ASP.NET Core server that sends requests to itself: <c>Web [MILLISECONDS...]</c>.
/// It prints <c>ready</c>. For its arguments, and then for each line of input, it asks for
/// <c>/wait/MILLISECONDS</c> once for each number, all at once, and prints <c>done</c>.
/// </summary>
static class Program
{
    static async Task Main(string[] args)
    {
        WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        WebApplication server = builder.Build();
        server.Urls.Add("http://127.0.0.1:0");
        server.Run(context => Task.Delay(int.Parse(context.Request.Path.Value!.Split('/')[2])));
        await server.StartAsync();

        using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false });
        Console.WriteLine("ready");
        for (string[]? waits = args; waits != null; waits = Console.ReadLine()?.Split(' '))
        {
            await Task.WhenAll(waits.Select(wait => client.GetStringAsync($"{server.Urls.First()}/wait/{wait}")));
            Console.WriteLine("done");
        }
        await server.StopAsync();
    }
}
