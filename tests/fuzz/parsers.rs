//! One target for all parsers, so that they share one build. `PERFBRIDGE_FUZZ` names the one to run.

#![no_main]

use std::sync::LazyLock;

use perfbridge_parsers::Parser;

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("PERFBRIDGE_FUZZ").unwrap_or_default();
    Parser::named(&name).expect("PERFBRIDGE_FUZZ should name a parser; scripts/fuzz.sh sets it")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (PARSER.run)(bytes);
});
