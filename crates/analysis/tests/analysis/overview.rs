//! The first screen, on stacks and counters whose answer is plain.

use perfbridge_analysis::{By, Layout, Overview, Query, Report, ReportOptions};
use perfbridge_trace::{Counter, Process, Span, SpanKind, Trace, Unit, View, ViewKind};

use crate::traces::{add, inclusive, report, summed, trace};

const MAIN: &str = "libcoreclr.so!? > Shop!Shop.Program.Main()";

fn overview(trace: &Trace) -> Overview {
    Overview::new(trace, &Query::default(), &perfbridge_analysis::shell_word("a b.zip")).unwrap()
}

fn codes(trace: &Trace) -> Vec<&'static str> {
    overview(trace).findings.iter().map(|finding| finding.code).collect()
}

#[test]
fn a_subsystem_is_told_by_module_by_caller_or_by_thread_and_never_guessed() {
    let core = "System.Private.CoreLib!System.";
    for (below_main, subsystem) in [
        ("Shop!Shop.Cart.Add()", "my-code"),
        ("Clr.Tools!Clr.Tools.Parser.Parse()", "my-code"),
        ("CLR.dll!?", "runtime"),
        ("System.Linq!System.Linq.Enumerable.Sum()", "libraries"),
        ("Npgsql!Npgsql.Reader.Read()", "libraries"),
        ("libcoreclr.so!?", "runtime"),
        ("libcoreclr.so!? > libc.so.6!memset", "runtime"),
        ("libcoreclr.so!WKS::GCHeap::Alloc", "runtime"),
        ("?!?", "runtime"),
        ("libcoreclr.so!WKS::gc_heap::garbage_collect > libc.so.6!memcpy", "gc"),
        (&format!("{core}GC.Collect() > libcoreclr.so!? > kernel.kallsyms!madvise"), "gc"),
        (&format!("libcoreclr.so!? > libclrjit.so!? > libcoreclr.so!? > {core}Resolver.GetCode()"), "jit"),
        (&format!("libcoreclr.so!? > {core}Runtime.EH.DispatchEx() > libcoreclr.so!?"), "exceptions"),
        (&format!("libcoreclr.so!? > {core}Runtime.EH.DispatchEx() > Shop!Shop.Program.Filter()"), "my-code"),
        ("libcrypto.so.3!?", "native"),
        ("libc.so.6!read > kernel.kallsyms!vfs_read", "kernel"),
    ] {
        let first = overview(&trace(&[format!("0 1 {MAIN} > {below_main}")])).subsystems[0];
        assert_eq!((first.name.to_string().as_str(), first.percent), (subsystem, 100.0), "{below_main}");
    }
    for (thread, subsystem) in
        [(".NET Server GC", "gc"), (".NET Tiered Com", "jit"), (".NET Finalizer", "runtime")]
    {
        let mut trace = trace(&["0 1 libcoreclr.so!?"]);
        trace.threads.rows_mut()[0].name = Some(thread.into());
        assert_eq!(overview(&trace).subsystems[0].name.to_string(), subsystem);
    }
}

#[test]
fn a_method_has_its_source_name_and_the_code_that_it_calls() {
    let pay = format!("{MAIN} > Shop!Shop.Till+<PayAsync>d__3.MoveNext()");
    let trace = summed(&[
        format!("0 300 {pay}"),
        format!(
            "300 500 {pay} > System.Security!System.Hash.Of(int32) > System.Security!Interop.Digest() > libcrypto.so.3!?"
        ),
        format!(
            "800 200 {MAIN} > System.Linq!System.Linq.Enumerable.Sum() > System.Linq!System.Linq.Inner.Next()"
        ),
    ]);
    let mut text = Vec::new();
    overview(&trace).write_answer(&mut text, None).unwrap();
    let expected = "\
hot-method: Shop!Shop.Till.PayAsync takes 80% of the CPU, 50% in what it calls.
    converter report 'a b.zip' --group 'async;just-my-code;threads' --callees Shop.Till.PayAsync

CPU: native 50%, my-code 30%, libraries 20%.

The app's hottest methods, each with the other code that it calls:
  80.0%  Shop!Shop.Till.PayAsync
          50.0%  libcrypto.so.3!? under System.Security!Interop.Digest
  20.0%  Shop!Shop.Program.Main
          20.0%  System.Linq!System.Linq.Enumerable.Sum
";
    assert_eq!(String::from_utf8(text).unwrap(), expected);
}

/// Ten seconds of a flat profile.
fn healthy() -> Trace {
    let mut trace = summed(&Vec::from_iter(
        (0..5).map(|step| format!("{} 2000 {MAIN} > Shop!Shop.Step{step}.Run()", step * 2000)),
    ));
    trace.captures.rows_mut()[0].duration = 10_000_000_000;
    trace
}

#[test]
fn counters_raise_a_finding_only_past_their_threshold() {
    let with_counter = |name: &str, values: &[f64]| {
        let mut trace = healthy();
        let points = (0..).step_by(1_000_000_000).zip(values.iter().copied()).collect();
        trace.counters.push(Counter { process: 0.into(), name: name.into(), unit: String::new(), points });
        codes(&trace)
    };
    assert_eq!(with_counter("cgroup-throttled", &[30.0, 50.0]), ["cpu-throttled"]);
    assert_eq!(with_counter("private-memory", &[1e8, 3e8, 5e8, 7e8]), ["memory-growth"]);
    assert_eq!(
        with_counter("System.Runtime/dotnet.thread_pool.queue.length", &[40.0, 90.0]),
        ["thread-pool-starvation"]
    );
    for (name, values) in [
        ("cgroup-throttled", &[0.0, 5.0][..]),
        ("private-memory", &[1e8, 7e8, 7e8, 7.1e8]),
        ("private-memory", &[1e8, 1.5e8, 2e8, 2.5e8]),
        ("System.Runtime/threadpool-queue-length", &[0.0, 90.0]),
    ] {
        assert_eq!(with_counter(name, values), [""; 0], "{name}");
    }
}

#[test]
fn a_route_is_slow_only_if_several_of_its_requests_are() {
    let with_requests = |seconds: &[u64]| {
        let mut trace = healthy();
        let name = Some(trace.texts.intern_ref("GET /export"));
        for length in seconds {
            trace
                .spans
                .push(Span { name, ..Span::new(SpanKind::Request, 0.into(), 0, length * 1_000_000_000) });
        }
        codes(&trace)
    };
    assert_eq!((with_requests(&[0, 2, 2, 3]), with_requests(&[0, 0, 9])), (vec!["slow-route"], vec![]));
}

#[test]
fn a_long_tree_keeps_the_app_s_frames_in_a_screenful() {
    let corridor =
        Vec::from_iter((0..60).map(|depth| format!("System.Web!System.Layer{depth}.Run()"))).join(" > ");
    let trace = trace(&Vec::from_iter(
        (1..=60).map(|step| format!("0 {step} {corridor} > Shop!Shop.Step{step}.Run()")),
    ));
    let rows = |top| {
        Report::new(&trace, &ReportOptions { layout: Layout::Tree, top, ..ReportOptions::default() })
            .unwrap()
            .rows
    };
    let short = rows(None);
    let names = Vec::from_iter(short.iter().map(|row| &*row.name));
    assert_eq!(names[2..5], ["… 58 frames …", "System.Web!System.Layer59.Run()", "Shop!Shop.Step60.Run()"]);
    assert!(short.len() <= 40 && short[4].depth == Some(4));
    assert_eq!(rows(Some(0)).len(), 121);
}

/// Thread 1 holds a lock in `Restock` for 90 ms, thread 2 waits for it, and thread 3 only idles.
fn contended() -> Trace {
    let mut trace = Trace::new(Default::default());
    let stacks = ["Shop!Shop.Restock()", "Shop!Shop.Reserve()", "libcoreclr.so!?"];
    for (tid, stack) in (1..).zip(stacks) {
        add(&mut trace, Process::new(Trace::only_capture(), None, ""), Some(tid), &[format!("0 90 {stack}")]);
    }
    trace.threads.rows_mut().iter_mut().for_each(|thread| thread.process = 0.into());
    trace.views[0].kind = ViewKind::ThreadTime;
    let mut wait = trace.views[0].samples[1];
    wait.context = Some(trace.labelled([(ViewKind::LOCK_LABEL, "0x10"), (ViewKind::HOLDER_LABEL, "1")]));
    trace.views.insert(0, View::new(ViewKind::Contention, Unit::Nanoseconds, vec![wait]));
    trace
}

#[test]
fn a_wait_can_be_charged_to_its_lock_or_its_holder() {
    for (by, first) in [(By::Lock, "Lock 0x10"), (By::Holder, "Shop!Shop.Restock()")] {
        let mut trace = contended();
        by.apply(&mut trace).unwrap();
        assert_eq!(inclusive(&report(&trace, &Query::default(), Layout::ByName))[0], (first, 90.0));
    }
}

#[test]
fn threads_that_only_idle_are_set_apart() {
    let query = Query { without_idle_threads: true, ..Query::default() };
    let options = ReportOptions { view: Some(ViewKind::ThreadTime), query, ..ReportOptions::default() };
    let report = Report::new(&contended(), &options).unwrap();
    assert_eq!(report.total, 180.0);
    assert!(report.summary.notes[0].starts_with("Threads that only idle are set apart: 1, with 90 ms."));
}
