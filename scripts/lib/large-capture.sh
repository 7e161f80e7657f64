# shellcheck shell=bash
# A capture for benchmarks of the analysis. Source it after common.sh.

# large_capture FILE: writes PerfView XML with a million samples of 16 threads, 50,000 names and 400,000 stacks.
large_capture() {
    awk -v names=50000 -v stacks=400000 -v samples=1000000 -v threads=16 '
    # The same numbers from every awk.
    function random() { seed = (seed * 16807) % 2147483647; return seed / 2147483647 }
    BEGIN {
        seed = 1
        roots = threads + 1
        print "<StackWindow><StackSource>"
        printf "<Frames Count=\"%d\">\n", roots + names
        print "<Frame ID=\"0\">Process64 dotnet (100) Args: Shop.dll</Frame>"
        for (id = 1; id < roots; id++) printf "<Frame ID=\"%d\">Thread (%d)</Frame>\n", id, 100 + id
        for (name = 0; name < names; name++) {
            module = (name % 3 ? "System" : "Shop") ".Part" name % 200
            printf "<Frame ID=\"%d\">%s!%s.Services.Cache%d`2[System.__Canon,System.Int32].Find%d(class System.String,!1&amp;)</Frame>\n",
                roots + name, module, module, name % 5000, name
        }
        printf "</Frames>\n<Stacks Count=\"%d\">\n", roots + stacks
        for (id = 0; id < roots; id++) printf "<Stack ID=\"%d\" CallerID=\"%d\" FrameID=\"%d\"/>\n", id, id ? 0 : -1, id
        # Chains of calls that fork from earlier ones, about 40 deep. Every name occurs, and some very often.
        for (; id < roots + stacks; id++) {
            caller = random() < 0.75 ? id - 1 : 1 + int(random() * (id - 1))
            name = id % 8 ? int(random() ^ 4 * names) : int(id / 8) % names
            printf "<Stack ID=\"%d\" CallerID=\"%d\" FrameID=\"%d\"/>\n", id, caller, roots + name
        }
        printf "</Stacks>\n<Samples Count=\"%d\">\n", samples
        for (id = 0; id < samples; id++) {
            stack = id % 2 ? int(random() ^ 6 * stacks) : (id / 2 * 7919) % stacks
            printf "<Sample ID=\"%d\" Time=\"%.4f\" StackID=\"%d\" Metric=\"1\"/>\n", id, id / threads, roots + stack
        }
        print "</Samples></StackSource></StackWindow>"
    }' >"$1"
}
