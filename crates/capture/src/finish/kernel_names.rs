//! Asks the kernel for the names of just the sampled addresses, through a BPF program that prints one.
//!
//! Having it list all of `/proc/kallsyms` takes as long as walking ten seconds of samples. That remains the way
//! before Linux 5.13, and without the right to load programs.

use std::fs::File;

use nix::errno::Errno;
use perfbridge_linux::proc;
use perfbridge_linux::sys::bpf::{Function, Map, MapKind, Text};
use perfbridge_symbolizer::{demangle, kernel_text_address};
use perfbridge_trace::{Frame, Location, ModuleKind, Symbol, SymbolSource, Trace, Unknown};

use crate::bpf_assembler::Register::{R1, R2, R3, R4, R5};
use crate::bpf_assembler::{Assembler, Helper};

/// Names the kernel frames of `trace`, which must be of the running kernel. `None` if it has named none.
pub(super) fn add(trace: &mut Trace) -> Option<()> {
    let (kernel, _) = trace.modules.iter().find(|(_, module)| module.kind == ModuleKind::Kernel)?;
    let text = kernel_text_address(File::open("/proc/kallsyms").ok()?)?;
    // A seccomp filter may answer a call that it forbids with death.
    (!proc::is_under_seccomp()).then_some(())?;
    let printer = Printer::load().ok()?;
    for (id, frame) in trace.frames.iter() {
        if let Frame::Address { module, address } = *frame
            && module == kernel
        {
            let Some(name) = printer.name(text.wrapping_add(address)) else {
                trace.symbols.set(id, Symbol::Unknown(Unknown::NoSymbol));
                continue;
            };
            let location = Location::new(trace.texts.intern(demangle(&name).into()));
            trace.symbols.set(id, Symbol::Known([location].into()));
            trace.modules[kernel].symbols = SymbolSource::Found("the running kernel".to_owned());
        }
    }
    matches!(trace.modules[kernel].symbols, SymbolSource::Found(_)).then_some(())
}

struct Printer {
    print: Function,
    output: Map<u32, Text>,
}

impl Printer {
    fn load() -> Result<Self, Errno> {
        const ARGUMENT: i16 = -8;
        // The kernel's own format for a symbol, which gives `NAME`, `NAME [MODULE]` or else `0xADDRESS`.
        let format = Map::constant(u64::from_ne_bytes(*b"%ps\0\0\0\0\0"))?;
        let output = Map::new(MapKind::Array, 1)?;
        let mut code = Assembler::default();
        code.load(R1, R1, 0);
        code.store(ARGUMENT, R1);
        code.set_to_first_value(R1, output.descriptor());
        code.set(R2, size_of::<Text>() as i32);
        code.set_to_first_value(R3, format.descriptor());
        code.set_to_stack_address(R4, ARGUMENT);
        code.set(R5, 8);
        code.call(Helper::Print);
        code.exit(0);
        Ok(Self { print: Function::load(&code.finish())?, output })
    }

    fn name(&self, address: u64) -> Option<String> {
        self.print.call(address).ok()?;
        let Text(bytes) = self.output.get(0)?;
        let name = str::from_utf8(bytes.split(|&byte| matches!(byte, 0 | b' ')).next()?).ok()?;
        (!name.is_empty() && !name.starts_with("0x")).then(|| name.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use perfbridge_linux::ModuleFiles;
    use perfbridge_symbolizer::{Detail, symbolize};
    use perfbridge_testkit::{Missing, require, root};
    use perfbridge_trace::{Capture, Module};

    use super::*;

    #[test]
    fn the_kernel_gives_the_names_that_it_lists() {
        require!(root());
        require!(Printer::load().map_err(|error| Missing(format!("no BPF program can print: {error}"))));
        let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
        let text =
            require!(kernel_text_address(kallsyms.as_bytes()).ok_or(Missing("addresses are hidden".into())));
        let core = kallsyms.lines().skip_while(|line| !line.ends_with(" _stext"));
        let (padding, symbols): (Vec<_>, Vec<_>) =
            core.take_while(|line| !line.ends_with(" _etext")).partition(|line| line.contains(" __pfx_"));
        // The padding before a function never runs, and a section's markers may share its address.
        let padding = HashSet::<_>::from_iter(padding.iter().map(|line| &line[..16]));
        let mut asked = Trace::new(Capture::default());
        let module = asked.modules.push(Module::new(ModuleKind::Kernel, "[kernel.kallsyms]"));
        for line in symbols.iter().step_by(7).filter(|line| !padding.contains(&line[..16])) {
            let address = u64::from_str_radix(&line[..16], 16).unwrap() - text;
            asked.frames.intern(Frame::Address { module, address });
        }
        let mut listed = asked.clone();
        add(&mut asked).unwrap();
        symbolize(&mut listed, &ModuleFiles::default(), Detail::Names);

        let name = |trace: &Trace, id| trace.namings(id).next().unwrap().to_string();
        let names = asked.frames.iter().map(|(id, _)| (name(&asked, id), name(&listed, id)));
        let differing: Vec<_> = names.filter(|(asked, listed)| asked != listed).collect();
        assert!(asked.frames.len() > 1000 && differing.is_empty(), "{differing:?}");
    }
}
