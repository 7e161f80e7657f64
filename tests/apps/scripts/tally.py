"""Spends its time in tally_orders."""


def tally_orders(count):
    total = 0
    for i in range(count):
        total = (total * 31 + i) & 0xFFFF
    return total


print("ready", flush=True)
while True:
    tally_orders(100_000)
