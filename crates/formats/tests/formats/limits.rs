//! Each stated limit, from both sides where that is cheap. The converter's tests add caps on memory and time.

use perfbridge_formats::limits;
use prost::encoding::{bytes, uint64};

use crate::support::{SCRIPT, gzipped, read, refusal, stacks, weights, zipped};

/// `input` of `limit` is read, and of one more is refused with this `cause`.
#[track_caller]
fn holds<B: AsRef<[u8]>>(limit: usize, cause: &str, input: impl Fn(usize) -> B) {
    read(input(limit));
    let message = refusal(input(limit + 1));
    assert!(message.contains(cause), "{message}");
}

/// A field of a protocol buffer that holds `content`.
fn field(number: u32, content: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut field = Vec::new();
    bytes::encode(number, &content.into(), &mut field);
    field
}

fn integer(number: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    uint64::encode(number, &value, &mut field);
    field
}

/// Each of its `samples` has `depth` times the one location, which stands for `inlined` frames.
fn pprof(types: usize, inlined: usize, samples: usize, depth: usize) -> Vec<u8> {
    [
        field(1, integer(1, 1)).repeat(types),
        [field(6, ""), field(6, "f"), field(5, [integer(1, 1), integer(2, 1)].concat())].concat(),
        field(4, [integer(1, 1), field(4, integer(1, 1)).repeat(inlined)].concat()),
        field(2, [field(1, vec![1; depth]), field(2, vec![1; types])].concat()).repeat(samples),
    ]
    .concat()
}

#[test]
fn layers_of_packing() {
    let packed = |layers| (0..layers).fold(SCRIPT.as_bytes().to_vec(), |bytes, _| gzipped(&bytes));
    holds(limits::NESTING, "packed more than 3 times", packed);
}

#[test]
fn frames_in_a_stack() {
    const CAUSE: &str = "more than 100000 frames";
    holds(limits::STACK_DEPTH, CAUSE, |depth| "f;".repeat(depth - 1) + "g 1\n");
    holds(limits::STACK_DEPTH, CAUSE, |depth| "a 1 1.0: cpu-clock:\n".to_owned() + &"\t1 f\n".repeat(depth));
    holds(limits::STACK_DEPTH, CAUSE, |depth| pprof(1, 1, 1, depth));
}

#[test]
fn depth_of_xml() {
    let xml = |depth: usize| "<Stack>".repeat(depth - 1) + "<Sample/>" + &"</Stack>".repeat(depth - 1);
    holds(limits::XML_DEPTH, "more than 100 deep", xml);
}

#[test]
fn sample_types_of_pprof() {
    holds(limits::SAMPLE_TYPES, "over 100 sample types", |types| pprof(types, 1, 1, 1));
}

#[test]
fn frames_for_each_byte_of_pprof() {
    read(pprof(1, 100, 10, 2));
    assert!(refusal(pprof(1, 1000, 10, 100)).contains("over 64 frames for each of its bytes"));
}

#[test]
fn a_long_path_in_pprof_counts_for_each_function_in_it() {
    let function = |id| {
        let location = [integer(1, id), integer(2, 1), field(4, integer(1, id))].concat();
        [field(6, "f"), field(5, [integer(1, id), integer(2, id)].concat()), field(4, location)].concat()
    };
    let mapping = field(3, [integer(1, 1), integer(5, 1)].concat());
    let start = [field(1, ""), field(6, ""), mapping, field(6, "/m".repeat(50_000))];
    let file = start.into_iter().chain((2..1000).map(function)).collect::<Vec<_>>().concat();
    assert!(refusal(file).contains("for each of its bytes"));
}

#[test]
fn the_sum_of_weights() {
    let script =
        |last: usize| format!("a 1 1.0: {} cycles:\na 1 2.0: {last} cycles:\n", limits::TOTAL_WEIGHT - 1);
    holds(1, "too large to add up", script);
}

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &[2, 0], &(8 + body.len() as u16).to_le_bytes(), body].concat()
}

/// As `perf record -o -` writes it, with `events` clocks that sample only the pid and the tid.
fn perf_data(events: usize, records: &[u8]) -> Vec<u8> {
    let attributes = [1 | 64 << 32, 0, 1000, 2, 0, 0, 0, 0].map(u64::to_le_bytes).concat();
    [b"PERFILE2", &16u64.to_le_bytes()[..], &record(64, &attributes).repeat(events), records].concat()
}

#[test]
fn kinds_of_perf_event() {
    const CAUSE: &str = "more than 4096 kinds of event";
    let script = |events| (0..events).map(|event| format!("a 1 1.0: 1 e{event}:\n")).collect::<String>();
    holds(limits::PERF_EVENTS, CAUSE, script);
    holds(limits::PERF_EVENTS, CAUSE, |events| perf_data(events, &record(9, &[1, 0, 0, 0, 1, 0, 0, 0])));
}

#[test]
fn the_ratios_of_perf_s_compression_and_of_gzip_do_not_multiply() {
    // The header of a zstd frame, then blocks that are each a run of 128 KiB. A run of 0x7f reads as unknown records.
    let (frame, run) = ([0x28, 0xb5, 0x2f, 0xfd, 0, 7 << 3], [2, 0, 0x10, 0x7f]);
    let alone = perf_data(1, &record(81, &[&frame[..], &run.repeat(1000)].concat()));
    assert!(refusal(alone).contains("more than 5000 times"));

    // Empty blocks bring that down to 1,000 times, and gzip takes them out again.
    let padded = record(81, &[&run[..], &[0; 3 * 42]].concat()).repeat(1000);
    let within = perf_data(1, &[record(81, &frame), padded].concat());
    assert!(refusal(&within).contains("holds no samples"));
    assert!(refusal(gzipped(&within)).contains("more than 5000 times"));
}

#[test]
fn a_block_of_a_nettrace() {
    let start =
        b"Nettrace\x14\0\0\0!FastSerialization.1\x05\x05\x01\x02\0\0\0\x02\0\0\0\x0a\0\0\0EventBlock\x06";
    let message = refusal([&start[..], &((16u32 << 20) + 1).to_le_bytes()].concat());
    assert!(message.contains("the limit is 16777216"), "{message}");
}

#[test]
fn a_long_line_of_a_perf_map_costs_only_that_line() {
    let map = format!("10 10 {}\n20 10 short\n", "f".repeat(1 << 20));
    let text =
        b"a 1/1 1.0: cpu-clock:\n\t14 [unknown] (/tmp/perf-1.map)\n\t24 [unknown] (/tmp/perf-1.map)\n\n";
    let trace = read(zipped(&[("perf.data.txt", text), ("perf-1.map", map.as_bytes())]));
    assert_eq!(stacks(&trace), weights([("jit!short > ?!?", 1.0)]));
}

#[test]
fn a_long_name_is_not_copied_for_each_process_that_it_lies_under() {
    let line = |pid| format!("Process64 app ({pid});Thread (7) ({});f 1\n", "x".repeat(2000));
    let trace = read((1..=10).map(line).collect::<String>());
    assert!(trace.threads.rows().iter().all(|thread| thread.name.is_none()));
    assert_eq!((trace.processes.len(), trace.texts.len()), (10, 2));
}
