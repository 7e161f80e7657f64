//! Reading many ranges at once: it finds what single reads find, with far fewer calls.

use std::ops::Range;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use perfbridge_clr::memory::{Fingerprint, Memory, Runtime};
use perfbridge_linux::dotnet::ProcessMemory;
use perfbridge_testkit::dotnet::App;
use perfbridge_testkit::{Running, require};

use crate::support::Waiting;

/// The real memory, which counts its calls.
struct Counting {
    memory: Arc<ProcessMemory>,
    calls: AtomicUsize,
    /// As under a seccomp filter that refuses `process_vm_readv`.
    refuses_many: bool,
}

impl Memory for Counting {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.memory.read(address, buffer)
    }

    fn read_all(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> usize {
        self.calls.fetch_add(usize::from(!ranges.is_empty()), Ordering::Relaxed);
        if self.refuses_many { 0 } else { self.memory.read_all(ranges, buffer) }
    }
}

/// What a scan finds of the collectible bodies, by their starts.
fn scan(runtime: &mut Runtime) -> Vec<(u64, Fingerprint)> {
    let (mut snapshot, mut found) = (runtime.snapshot(), Vec::new());
    for heap in snapshot.heaps().unwrap().iter().filter(|heap| heap.is_collectible) {
        let starts = snapshot.starts(heap, 0).unwrap();
        snapshot.for_each_fingerprint(
            heap,
            &starts,
            || 0,
            |_, body, it, _| found.push((body.range.start, it)),
        );
    }
    found
}

#[test]
fn a_batch_of_dynamic_methods_takes_a_few_calls_and_has_the_names_that_single_reads_give() {
    let app = Waiting::start(&mut require!(App::build("Shop", 10)).command(["methods", "1", "--gated"]));
    let [(together, few), (singly, many)] = [false, true].map(|refuses_many| {
        let memory =
            Arc::new(Counting { memory: app.memory.clone(), calls: AtomicUsize::new(0), refuses_many });
        let mut runtime = app.loaded.attach(memory.clone()).unwrap();
        let all = scan(&mut runtime);
        assert_eq!(all.len(), 100_000);

        let batch = Vec::from_iter(all.iter().step_by(2000));
        memory.calls.store(0, Ordering::Relaxed);
        let (mut snapshot, _) = runtime.snapshot_after(0, || 1);
        snapshot.prefetch(&Vec::from_iter(batch.iter().map(|(start, _)| *start)), 256);
        let names = Vec::from_iter(batch.into_iter().map(|&(start, fingerprint)| {
            let body = snapshot.body_at(start).unwrap();
            let compiled = snapshot.describe(&body).unwrap();
            assert_eq!(compiled.fingerprint, fingerprint);
            compiled.method.function
        }));
        ((all, names), memory.calls.load(Ordering::Relaxed))
    });
    assert!(together == singly && together.1.iter().all(|name| name.starts_with("dynamicClass.Method")));
    assert!(few < 25 && many >= 150, "50 methods took {few} calls, and {many} one by one");
}

#[test]
fn another_program_with_the_same_pid_is_never_read() {
    // Without randomization, both programs have their first stack at the same address.
    let script = "echo ready; read line; exec sh -c 'echo replaced; read line'";
    let mut shell = Running::ready(Command::new("setarch").args(["-R", "sh", "-c", script]));
    let stack = perfbridge_linux::proc::stat(shell.pid()).unwrap().startstack;
    let read =
        |memory: &ProcessMemory| memory.read_all(&[stack - 16..stack - 8, stack..stack + 8], &mut [0; 16]);
    let first = ProcessMemory::open(shell.pid()).unwrap();
    assert_eq!(read(&first), 16);
    shell.send("");
    assert_eq!(shell.line(), "replaced");
    assert_eq!([read(&first), read(&ProcessMemory::open(shell.pid()).unwrap())], [0, 16]);
}
