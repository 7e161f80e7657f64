//! `/proc/kallsyms`.

use perfbridge_symbolizer::{Detail, Found, ModuleFinder, Wanted, kernel_text_address};
use perfbridge_testkit::{Missing, require};
use perfbridge_trace::{Module, ModuleKind, Trace};

use crate::support::{Offer, hex, shown, symbolized, why_missing};

fn kernel() -> Module {
    Module::new(ModuleKind::Kernel, "kernel")
}

fn from_text(kallsyms: &str, offsets: &[u64]) -> Trace {
    symbolized(&kernel(), offsets, &Offer(|_: &Wanted| Some(kallsyms.into())), Detail::Lines)
}

#[test]
fn the_running_kernels_functions_are_named() {
    struct Running;
    impl ModuleFinder for Running {
        fn find<'a>(&'a self, _: &'a Module, _: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
            Box::new(Found::open("/proc/kallsyms".as_ref()).into_iter())
        }
    }
    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let text = require!(
        kernel_text_address(kallsyms.as_bytes()).ok_or(Missing("kernel addresses are hidden".into()))
    );
    let names = ["schedule", "vfs_read", "tcp_sendmsg"];
    let offset = |name| {
        hex(&kallsyms.lines().find(|line| line.ends_with(&format!(" T {name}"))).unwrap()[..16]) - text + 9
    };
    assert_eq!(
        shown(&symbolized(&kernel(), &names.map(offset), &Running, Detail::Names)),
        names.map(|name| format!("kernel!{name}"))
    );
}

#[test]
fn no_symbol_reaches_past_its_section_or_module() {
    let kallsyms = "\
        ffffffff81000000 T _text\nffffffff81000000 T startup_64\nffffffff810000f0 T __pfx_read\n\
        ffffffff81000100 T read\nffffffff81000200 T _etext\nffffffff82000000 D jiffies\n\
        ffffffffc0002000 t xfs_last\t[xfs]\nffffffffc0001000 t xfs_read\t[xfs]\nffffffffc0100000 t bpf_prog_1\t[bpf]\n";
    let offsets = [0, 0x1ff, 0x200, 0x100_0000, 0x3f00_1fff, 0x3f00_2010, 0x3f00_8000, 0x3f10_0004, u64::MAX];
    let names = ["startup_64", "read", "?", "?", "xfs_read", "xfs_last", "?", "bpf_prog_1", "?"]
        .map(|name| format!("kernel!{name}"));
    assert_eq!(shown(&from_text(kallsyms, &offsets)), names);
    // How much of the list is read and kept depends on what is asked for.
    assert_eq!(offsets.map(|offset| shown(&from_text(kallsyms, &[offset])).remove(0)), names);
}

#[test]
fn a_module_below_the_kernel_is_named() {
    let kallsyms = "\
        ffff800080010000 T _stext\nffff800080010100 T read\nffff800080010200 T write\n\
        ffff80007a001000 t xfs_read\t[xfs]\n";
    let offsets = [0x110, 0x7a00_1010u64.wrapping_sub(0x8001_0000)];
    assert_eq!(shown(&from_text(kallsyms, &offsets)), ["kernel!read", "kernel!xfs_read"]);
}

#[test]
fn hidden_addresses_give_no_names_and_the_cure() {
    let trace = from_text("0000000000000000 T _text\n0000000000000000 T read\n", &[0]);
    assert_eq!(shown(&trace), ["kernel!?"]);
    assert!(why_missing(&trace).contains("kptr_restrict"));
}
