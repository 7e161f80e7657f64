//! The running kernel's symbols, from `/proc/kallsyms`.

use std::io::{BufRead, Read};

use perfbridge_trace::Unknown;

use crate::file::Stream;
use crate::module_symbols::{Place, Resolver};
use crate::search::{Opened, Search};
use crate::{Error, SharedFile, Wanted};

/// A distribution's kernel with all its modules lists about 20 MB.
const MAX_KALLSYMS: u64 = 512 << 20;
/// How much is read at a time, and the longest line.
const PIECE: u64 = 16 << 10;
const PAGE_SIZE: u64 = 4096;

/// The address of `_text`, from which kernel frames count; `None` if addresses are hidden from this user.
pub fn kernel_text_address(kallsyms: impl BufRead) -> Option<u64> {
    let mut start = TextStart::default();
    for_each_line(kallsyms, |line| start.notice(&line)).ok()?;
    start.address.filter(|&address| address != 0)
}

/// `_text`, or `_stext` on the kernels that list no `_text`, as arm64's do not.
#[derive(Default)]
struct TextStart {
    address: Option<u64>,
    is_settled: bool,
}

impl TextStart {
    /// Returns whether to read on. The core kernel's symbols come in the order of their addresses.
    fn notice(&mut self, line: &Line<'_>) -> bool {
        if !self.is_settled && matches!(line.name, b"_text" | b"_stext") {
            (self.address, self.is_settled) = (Some(line.address), true);
        }
        !self.is_settled
    }
}

/// `ADDRESS TYPE NAME`, and after a tab `[MODULE]`. There are over 100,000, so they stay bytes.
struct Line<'a> {
    address: u64,
    is_code: bool,
    name: &'a [u8],
    module: &'a [u8],
}

impl<'a> Line<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (digits, rest) = text.trim_ascii_end().split_at(memchr::memchr(b' ', text.trim_ascii_end())?);
        let [b' ', kind, b' ', rest @ ..] = rest else { return None };
        let (name, module) = rest.split_at(memchr::memchr2(b'\t', b' ', rest).unwrap_or(rest.len()));
        let shift_in =
            |value: u64, &digit: &u8| Some(value << 4 | u64::from(char::from(digit).to_digit(16)?));
        Some(Self {
            address: digits.iter().try_fold(0, shift_in)?,
            is_code: matches!(kind, b't' | b'T' | b'w' | b'W'),
            name,
            module: module.trim_ascii_start(),
        })
    }
}

fn for_each_line(kallsyms: impl Read, mut visit: impl FnMut(Line<'_>) -> bool) -> std::io::Result<()> {
    let (mut kallsyms, mut text) = (kallsyms.take(MAX_KALLSYMS), Vec::with_capacity(2 * PIECE as usize));
    loop {
        let is_last = kallsyms.by_ref().take(PIECE).read_to_end(&mut text)? == 0;
        text.extend(is_last.then_some(b'\n'));
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &text) {
            if !Line::parse(&text[start..end]).is_none_or(&mut visit) {
                return Ok(());
            }
            start = end + 1;
        }
        if is_last || text.len() - start > PIECE as usize {
            return Ok(());
        }
        text.drain(..start);
    }
}

/// Symbols have no sizes, so each ends where the next of its module begins.
pub(crate) struct KernelSymbols {
    text: u64,
    symbols: Vec<Symbol>,
    names: Vec<u8>,
}

struct Symbol {
    address: u64,
    name: u32,
    /// Zero for what only ends the function before it.
    name_length: u16,
    module: u16,
}

impl KernelSymbols {
    pub(crate) fn find(search: &mut Search<'_>) -> Result<Opened<Self>, String> {
        let opened = search.first(&Wanted::Binary, |file, _| Self::read(file));
        match opened.ok_or_else(|| search.failure("/proc/kallsyms could not be read"))? {
            opened if opened.content.text != 0 => Ok(opened),
            Opened { origin, .. } => Err(format!(
                "{origin} hides its addresses: run as root or with CAP_SYSLOG, and with kernel.kptr_restrict below 2"
            )),
        }
    }

    fn read(file: &SharedFile) -> Result<Self, Error> {
        let (mut symbols, mut names) = (Vec::new(), Vec::new());
        let mut start = TextStart::default();
        let (mut module, mut module_name) = (0u16, Vec::new());
        for_each_line(Stream::new(file), |line| {
            start.notice(&line);
            // Each BPF program has memory of its own.
            if line.module != module_name || line.module == b"[bpf]" {
                module = module.wrapping_add(1);
                line.module.clone_into(&mut module_name);
            }
            let is_function = line.is_code && !matches!(line.name, b"_etext" | b"_einittext");
            let name_length = u16::try_from(line.name.len()).ok().filter(|_| is_function).unwrap_or(0);
            let continues_data =
                |last: &Symbol| name_length == 0 && last.name_length == 0 && line.module.is_empty();
            // `__pfx_` marks the padding before a function, which never runs.
            if !line.name.starts_with(b"__pfx_") && !symbols.last().is_some_and(continues_data) {
                symbols.push(Symbol { address: line.address, name: names.len() as u32, name_length, module });
                names.extend_from_slice(&line.name[..name_length.into()]);
            }
            true
        })?;
        symbols.sort_unstable_by_key(|symbol| symbol.address);
        symbols.shrink_to_fit();
        names.shrink_to_fit();
        Ok(Self { text: start.address.ok_or(Error::NotA("a list of kernel symbols"))?, symbols, names })
    }

    fn name_at(&self, address: u64) -> Option<&str> {
        let (before, after) =
            self.symbols.split_at(self.symbols.partition_point(|symbol| symbol.address <= address));
        let last = before.last()?;
        let is_bounded = after.first().is_some_and(|next| next.module == last.module);
        if !is_bounded && address / PAGE_SIZE != last.address / PAGE_SIZE {
            return None;
        }
        let aliases = before.iter().rev().take_while(|symbol| symbol.address == last.address);
        let names = aliases.map(|symbol| &self.names[symbol.name as usize..][..symbol.name_length.into()]);
        names.filter_map(|name| str::from_utf8(name).ok()).filter(|name| !name.is_empty()).min_by_key(
            |name| {
                let is_marker = name.ends_with("_text_start") || name.ends_with("_text_end");
                (is_marker, name.len() - name.trim_start_matches('_').len(), *name)
            },
        )
    }
}

impl Resolver for KernelSymbols {
    fn resolve(&mut self, address: u64) -> Result<Vec<Place>, Unknown> {
        let name = self.name_at(self.text.wrapping_add(address)).ok_or(Unknown::NoSymbol)?;
        Ok(vec![Place::new(crate::demangle::itanium(name))])
    }
}
