/* What the demo profiles on a machine without .NET. It prints "ready", then counts primes until it is ended. */

#include <stdio.h>

__attribute__((noinline)) static int is_prime(unsigned number) {
    for (unsigned divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) return 0;
    }
    return 1;
}

__attribute__((noinline)) static unsigned count_primes(unsigned limit) {
    unsigned count = 0;
    for (unsigned number = 2; number < limit; number++) count += is_prime(number);
    return count;
}

int main(void) {
    puts("ready");
    fflush(stdout);
    for (volatile unsigned limit = 100000;; limit += count_primes(limit) & 1) {}
}
