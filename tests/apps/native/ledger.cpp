// Native workloads with known call chains: ledger WORKLOAD SECONDS.
// It prints "ready", then works until it has had that much CPU time.

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fcntl.h>
#include <string>
#include <thread>
#include <unistd.h>

#define STEP __attribute__((noinline, noclone))

namespace ledger {

volatile unsigned long sink;

static inline __attribute__((always_inline)) void add_entries(int count) {
    for (int i = 0; i < count; i++) sink = sink * 31 + i;
}

STEP void post(int count) { add_entries(count); }

STEP int compare(const void *, const void *) {
    post(2000);
    return static_cast<int>(sink & 1);
}

// Through the C library and back.
STEP void sort() {
    int values[64] = {};
    qsort(values, 64, sizeof(int), compare);
    sink = sink + values[0];
}

STEP void on_signal(int) {
    post(400000);
    sink = sink + 1;
}

STEP void interrupt() {
    raise(SIGUSR1);
    sink = sink + 1;
}

STEP void read_clock() {
    timespec now;
    for (int i = 0; i < 20000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

STEP void read_zeros() {
    static char buffer[1 << 16];
    static int zeros = open("/dev/zero", O_RDONLY);
    for (int i = 0; i < 200; i++) sink = sink + read(zeros, buffer, sizeof buffer);
}

// Each frame takes a kilobyte.
STEP void descend(int depth) {
    volatile char padding[1000];
    padding[depth] = 1;
    depth == 0 ? post(400000) : descend(depth - 1);
    sink = sink + padding[depth];
}

// The text exists nowhere but on the stack.
STEP void keep_secret() {
    volatile char secret[260];
    for (int i = 0; i < 260; i++) secret[i] = 'Z' - i % 26;
    post(400000);
    sink = sink + secret[0];
}

STEP void round(const std::string &workload) {
    if (workload == "chains") {
        sort();
        interrupt();
        read_clock();
        read_zeros();
    } else if (workload == "deep") {
        descend(50);
    } else if (workload == "threads") {
        std::thread(post, 20000000).join();
    } else {
        keep_secret();
    }
    sink = sink + 1;
}

}  // namespace ledger

int main(int, char **argv) {
    signal(SIGUSR1, ledger::on_signal);
    puts("ready");
    fflush(stdout);
    auto work = [argv] {
        while (clock() < atof(argv[2]) * CLOCKS_PER_SEC) ledger::round(argv[1]);
    };
    if (argv[1] == std::string("orphan")) {
        std::thread(work).detach();
        pthread_exit(nullptr);
    }
    work();
}
