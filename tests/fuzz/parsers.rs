//! One target for all parsers, so that they share one build. `PERFBRIDGE_FUZZ` names the one to run.

#![no_main]

use std::panic;
use std::sync::{LazyLock, Mutex};

use perfbridge_parsers::Parser;

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("PERFBRIDGE_FUZZ").unwrap_or_default();
    Parser::named(&name).expect("PERFBRIDGE_FUZZ should name a parser; scripts/fuzz.sh sets it")
});

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

libfuzzer_sys::fuzz_target!(
    // libFuzzer's own hook aborts at every panic, even those of the PDB reader, which the symbolizer catches.
    init: panic::set_hook(Box::new(|panic| *LAST_PANIC.lock().unwrap() = panic.to_string())),
    |bytes: &[u8]| {
        if panic::catch_unwind(|| (PARSER.run)(bytes)).is_err() {
            eprintln!("{}", LAST_PANIC.lock().unwrap());
            std::process::abort();
        }
    }
);
