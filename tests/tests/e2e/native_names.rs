//! Native, vDSO and kernel frames of a real process.

use std::process::Command;

use perfbridge_testkit::native::shell;
use perfbridge_testkit::{Running, program, require, root};
use perfbridge_tests::{Profile, compile_ledger, ledger, sample_for, wait_until};

const POST: &str = "ledger!ledger::post";

#[test]
fn symbols_inlines_lines_the_vdso_and_the_kernel_are_named() {
    require!(root());
    let running = Running::ready(Command::new(require!(ledger())).args(["chains", "1000"]));
    let (profile, _) = sample_for(running.pid(), 800, &[]);
    let has = |chain: &[&str]| profile.stacks.iter().any(|stack| stack.has_chain(chain));
    assert!(has(&[POST, "add_entries"]), "an inlined function has its own frame");
    assert!(has(&["libc.so.6!", "vdso!"]) && has(&["ledger::read_clock", "clock_gettime"]));
    assert!(
        has(&["libc.so.6!", "kernel.kallsyms!entry_SYSCALL_64"])
            && profile.inclusive("kernel.kallsyms!ksys_read") > 0.0
    );
    let files = profile.trace.source_files.rows();
    assert!(files.iter().any(|file| file.path.ends_with("ledger.cpp")), "lines are stored");
}

#[test]
fn a_process_whose_first_thread_has_exited_is_named() {
    require!(root());
    let running = Running::ready(Command::new(require!(ledger())).args(["orphan", "1000"]));
    let status = format!("/proc/{}/status", running.pid());
    wait_until("its first thread exits", || std::fs::read_to_string(&status).unwrap().contains("State:\tZ"));
    let (profile, _) = sample_for(running.pid(), 200, &[]);
    Profile::expect_share(&profile.stacks, 95.0, |stack| stack.has(POST) && stack.is_whole());
}

#[test]
fn a_stripped_program_is_named_from_what_it_carries_and_never_by_a_guess() {
    require!(root().and(program("objcopy")).and(program("xz")));
    let folder = tempfile::tempdir().unwrap();
    require!(compile_ledger(folder.path(), &[]));
    shell(
        folder.path(),
        "objcopy --only-keep-debug ledger symbols
         objcopy --strip-debug symbols mini && xz mini
         mkdir bare linked mini deleted
         objcopy --strip-all ledger bare/ledger
         objcopy --add-gnu-debuglink=symbols bare/ledger linked/ledger && mv symbols linked
         objcopy --add-section .gnu_debugdata=mini.xz bare/ledger mini/ledger
         cp ledger deleted",
    );
    for (case, leaf) in [("bare", "ledger!?"), ("linked", POST), ("mini", POST), ("deleted", POST)] {
        let program = folder.path().join(case).join("ledger");
        let running = Running::ready(Command::new(&program).args(["secret", "1000"]));
        if case == "deleted" {
            std::fs::remove_file(&program).unwrap();
        }
        let (profile, _) = sample_for(running.pid(), 200, &[]);
        Profile::expect_share(&profile.stacks, 95.0, |stack| stack.has(leaf) && stack.is_whole());
        assert_eq!(profile.inclusive("ledger::") > 0.0, case != "bare", "{case}");
    }
}
