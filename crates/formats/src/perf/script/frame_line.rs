//! One frame: `address symbol+0x1f (module)`, with or without the symbol and the module.

use super::header::first_word;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct FrameLine {
    pub(super) address: u64,
    pub(super) symbol: Option<Box<str>>,
    pub(super) module: Module,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Module {
    Path(Box<str>),
    /// perf does not know it.
    Unknown,
    /// The function was inlined into the next frame.
    Inlined,
    /// The line does not have the field.
    Absent,
}

impl FrameLine {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let (address, rest) = first_word(line.trim_ascii_end());
        let address = str::from_utf8(address).ok()?;
        let address = u64::from_str_radix(address.strip_prefix("0x").unwrap_or(address), 16).ok();
        let rest = String::from_utf8_lossy(rest);
        let (symbol, module) = split_module(&rest);
        // Edited samples have a word for the address. Then only the rest can show that this is a frame.
        let address = address.or((module.is_some() && line.starts_with(b"\t")).then_some(0))?;
        let is_known = |text: &&str| !matches!(*text, "" | "?" | "[unknown]" | "unknown");
        let module = match module.map(without_offset) {
            None => Module::Absent,
            Some("inlined") => Module::Inlined,
            Some(path) => {
                Some(path).filter(is_known).map_or(Module::Unknown, |path| Module::Path(path.into()))
            }
        };
        Some(Self {
            address,
            symbol: Some(without_offset(symbol.trim())).filter(is_known).map(Box::from),
            module,
        })
    }
}

/// The module is the last group of parentheses, after a space. It may hold more of them: `(a.so (deleted))`.
fn split_module(text: &str) -> (&str, Option<&str>) {
    let Some(inner) = text.strip_suffix(')') else { return (text, None) };
    let mut depth = 1;
    let opening = inner.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    match opening.filter(|&at| inner[..at].ends_with([' ', '\t'])) {
        Some(at) => (&inner[..at], Some(&inner[at + 1..])),
        None => (text, None),
    }
}

fn without_offset(text: &str) -> &str {
    let digits = text.bytes().rev().take_while(u8::is_ascii_hexdigit).count();
    text[..text.len() - digits].strip_suffix("+0x").filter(|_| digits > 0).unwrap_or(text)
}
