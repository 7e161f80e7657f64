"""scaled_captures.py FOLDER SAMPLES: writes one made-up profile in each format that has no writer of ours.

Its processes, threads, modules, names and distinct stacks all grow with the samples.
"""

import json
import random
import struct
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

FOLDER, COUNT = Path(sys.argv[1]), int(sys.argv[2])
NAMES, THREADS, PROCESSES, MODULES = COUNT // 10, COUNT // 200, COUNT // 2000 + 1, COUNT // 1000 + 1
BASE, SIZE, MILLISECOND = 0x7F00_0000_0000, 0x100, 1_000_000


def make_samples() -> list[tuple[int, int, int, list[int]]]:
    """The time in nanoseconds, the pid, the tid and the functions of each, leaf first."""
    random.seed(1)
    stacks = [[0]]
    for _ in range(COUNT // 4):
        stacks.append([random.randrange(NAMES) for _ in range(2)] + random.choice(stacks)[-16:])
    threads = [(10 + index % PROCESSES, 100_000 + index) for index in range(THREADS)]
    return [((index + 1) * MILLISECOND, *random.choice(threads), random.choice(stacks)) for index in range(COUNT)]


def address(function: int) -> int:
    return BASE + function * SIZE + 8


def method(function: int) -> str:
    return f"void [Shop.Part{function % MODULES}] Shop.Cart{function // 8}::Add{function}(int32)[OptimizedTier1]"


def perf_map() -> str:
    return "".join(f"{BASE + function * SIZE:x} {SIZE:x} {method(function)}\n" for function in range(NAMES))


def perf_script(name: Callable[[int], str]) -> str:
    return "".join(
        f"dotnet {pid}/{tid} [000] {time / 1e9:.6f}: {MILLISECOND} cpu-clock:\n"
        + "".join(f"\t{address(function):x} {name(function)} (/tmp/perf-{pid}.map)\n" for function in stack)
        + "\n"
        for time, pid, tid, stack in SAMPLES
    )


def perfcollect(path: Path) -> None:
    """Only one process has a map, or the maps would grow with the square."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("x.trace/perf.data.txt", perf_script(lambda _: "[unknown]"))
        archive.writestr("x.trace/perf-10.map", perf_map())


def perfview_json() -> str:
    rows = [{"Time": time / 1e6, "Stack": [f"m!F{it}" for it in stack]} for time, _, _, stack in SAMPLES]
    return json.dumps({"StackSource": {"Samples": rows}})


def addresses(stack: list[int]) -> bytes:
    return struct.pack(f"<{len(stack)}Q", *map(address, stack))


def perf_data() -> bytes:
    """As `perf record -g -o -` writes it."""

    def record(kind: int, body: bytes, misc: int = 2) -> bytes:
        return struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    ip_tid_time_chain_period, user_context = 0x127, 2**64 - 512
    attributes = struct.pack("<IIQQQ", 1, 128, 0, MILLISECOND, ip_tid_time_chain_period).ljust(128, b"\0")
    parts = [b"PERFILE2", struct.pack("<Q", 16), record(64, attributes + struct.pack("<Q", 1), 0)]
    for pid in range(10, 10 + PROCESSES):
        parts.append(record(3, struct.pack("<II8s", pid, pid, b"dotnet")))
        parts.append(record(1, struct.pack("<IIQQQ8s", pid, pid, BASE, NAMES * SIZE, 0, b"//anon")))
    for index, (time, pid, tid, stack) in enumerate(SAMPLES):
        start = struct.pack("<QIIQQQQ", address(stack[0]), pid, tid, time, MILLISECOND, len(stack) + 1, user_context)
        parts.append(record(9, start + addresses(stack)) + (record(68, b"", 0) if index % 1000 == 0 else b""))
    return b"".join(parts)


def method_load(function: int) -> bytes:
    """The payload of the runtime's MethodLoadVerbose."""
    names = f"Shop.Cart{function // 8}\0Add{function}\0void  (int32)\0".encode("utf-16-le")
    return struct.pack("<QQQIII", function, 1, BASE + function * SIZE, SIZE, 0x0600_0001, 8) + names + b"\0\0"


def nettrace() -> bytes:
    """Version 6, with all threads in one process."""

    def block(kind: int, body: bytes) -> bytes:
        return struct.pack("<I", kind << 24 | len(body)) + body

    def varint(value: int) -> bytes:
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    def sized(body: bytes) -> bytes:
        return struct.pack("<H", len(body)) + body

    def event(kind: int, tid: int, time: int, stack: int, payload: bytes) -> bytes:
        row = struct.pack("<IIIQQIIQII", 48 + len(payload), kind, 0, tid, tid, 0, stack, time, 0, len(payload))
        return block(2, struct.pack("<HH16x", 20, 0) + row + payload)

    def describe(kind: int, provider: bytes, number: int) -> bytes:
        row = varint(kind) + varint(len(provider)) + provider + varint(number) + b"\0\0\0" + sized(b"")
        return block(3, sized(b"") + sized(row))

    parts = [
        b"Nettrace" + struct.pack("<III", 0, 6, 0),
        block(1, struct.pack("<8HQQII", 2025, 1, 0, 1, 0, 0, 0, 0, 0, 10**9, 8, 0)),
        describe(1, b"Microsoft-DotNETCore-SampleProfiler", 0),
        describe(2, b"Microsoft-Windows-DotNETRuntime", 143),
    ]
    parts += [block(6, sized(varint(tid) + b"\2\x0a\3" + varint(tid))) for tid in range(100_000, 100_000 + THREADS)]
    parts += [event(2, 100_000, 1, 0, method_load(function)) for function in range(NAMES)]
    for index, (time, _, tid, stack) in enumerate(SAMPLES, 1):
        parts.append(block(5, struct.pack("<III", index, 1, 8 * len(stack)) + addresses(stack)))
        parts.append(event(1, tid, time, index, struct.pack("<I", 2)))
    return b"".join(parts) + block(0, b"")


def etl() -> bytes:
    """Uncompressed, with a tick of one nanosecond."""

    def padded(record: bytes) -> bytes:
        return record + b"\0" * (-len(record) % 8)

    def kernel(group: int, opcode: int, time: int, body: bytes) -> bytes:
        return padded(struct.pack("<HBBHBB8xQ8x", 4, 2, 0xC0, 32 + len(body), opcode, group, time) + body)

    def runtime(pid: int, number: int, body: bytes) -> bytes:
        provider = bytes.fromhex("230d3ce1bccc124e931bd9cc2eee27e4")
        return padded(struct.pack("<HBB4xIIQ16sHB37x", 80 + len(body), 0x13, 0xC0, 0, pid, 1, provider, number, 1) + body)

    def buffer(records: bytes) -> bytes:
        return struct.pack("<II40xIH18x", *[72 + len(records)] * 3, 0) + records

    start = 132 * 10**15
    header = struct.pack("<IIIIQ8xI36x176x8xQQI4x4x", 1 << 16, 10, 22000, 1, start + COUNT * 10**4, 1, 10**9, start, 1)
    records = [kernel(3, 3, 0, struct.pack("<8xI28x", pid) + b"dotnet.exe\0\0\0") for pid in range(10, 10 + PROCESSES)]
    records += [kernel(5, 3, 0, struct.pack("<II64x", *ids)) for ids in sorted({sample[1:3] for sample in SAMPLES})]
    records += [runtime(10 + function % PROCESSES, 143, method_load(function)) for function in range(NAMES)]
    for time, pid, tid, stack in SAMPLES:
        records.append(kernel(15, 46, time, struct.pack("<QII", address(stack[0]), tid, 1)))
        records.append(kernel(24, 32, time, struct.pack("<QII", time, pid, tid) + addresses(stack)))
    groups = (b"".join(records[at : at + 200]) for at in range(0, len(records), 200))
    return buffer(kernel(0, 0, 0, header)) + b"".join(map(buffer, groups))


SAMPLES = make_samples()
(FOLDER / "x.perf.txt").write_text(perf_script(method))
(FOLDER / "x.perfView.json").write_text(perfview_json())
(FOLDER / "x.perf.data").write_bytes(perf_data())
(FOLDER / "perf-10.map").write_text(perf_map())
(FOLDER / "x.nettrace").write_bytes(nettrace())
(FOLDER / "x.etl").write_bytes(etl())
perfcollect(FOLDER / "x.perfcollect.zip")
