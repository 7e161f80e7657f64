//! How to leave the frame of a managed method, from the method's own instructions.

use perfbridge_unwind::{Architecture, CODE_WINDOW, CodeAddress, Method, PROLOG_WINDOW, Rule};

use super::map::{Content, Entry};
use crate::images::{ModuleCode, Unwinding};

/// Each read takes the target's mmap lock, so the first also has what a short method needs besides its prolog.
pub(super) const FIRST_READ_SIZE: usize = 4 * PROLOG_WINDOW;

/// The rule for `address` in the method at `start`. `read` gives as many bytes of the process's code as it can.
pub(crate) fn in_memory(
    architecture: Architecture,
    (start, entry): (u64, &Entry),
    address: CodeAddress,
    mut read: impl FnMut(u64, usize) -> Vec<u8>,
) -> Rule {
    let has_header = !matches!(entry.content, Content::Reported { is_precompiled: true });
    let header_size = if has_header { 8 } else { 0 };
    let bytes = read(start.wrapping_sub(header_size as u64), FIRST_READ_SIZE);
    let (header, code) = bytes.split_at_checked(header_size).unwrap_or_default();
    // Since the sample it may have been unloaded, and its memory cleared or put to another use.
    let is_gone = matches!(code, [] | [0, 0, 0, 0, ..]);
    if is_gone || has_header && !is_code_header(header, start) {
        return Rule::unread(architecture, start, address);
    }
    let (range, prolog) = (start..start + u64::from(entry.size), &code[..code.len().min(PROLOG_WINDOW)]);
    let ahead = match address {
        CodeAddress::Instruction(ip) => {
            let nearby = code.get((ip - start) as usize..).and_then(|rest| rest.get(..CODE_WINDOW));
            nearby.map_or_else(|| read(ip, CODE_WINDOW), <[u8]>::to_vec)
        }
        CodeAddress::Return(_) => Vec::new(),
    };
    let is_funclet = match &entry.content {
        Content::Method(body) => body.is_in_funclet(address.for_lookup() - start),
        _ => false,
    };
    Rule::managed(architecture, &Method { range, prolog, is_funclet }, address, &ahead)
}

/// Whether `bytes` could be the pointer that the runtime puts before the JIT-compiled method at `start`.
fn is_code_header(bytes: &[u8], start: u64) -> bool {
    // The runtime maps its heaps close together, though its garbage collector may reserve terabytes between them.
    const REACH: u64 = 1 << 44;
    let pointer = bytes.try_into().map_or(0, u64::from_le_bytes);
    pointer != 0 && pointer.is_multiple_of(8) && pointer.abs_diff(start) < REACH
}

/// The rule for ReadyToRun code, read from the file so that it also works once the process is gone.
pub(crate) fn precompiled(
    architecture: Architecture,
    module: &ModuleCode,
    rva: u64,
    address: CodeAddress,
) -> Rule {
    let Unwinding::Managed(Some(functions)) = &module.unwinding else { return Rule::FRAME_POINTER };
    let Some(function) = u32::try_from(rva).ok().and_then(|rva| functions.function_at(rva)) else {
        return Rule::stub(architecture, address);
    };
    let start = address.for_lookup().wrapping_sub(rva - u64::from(function.begin));
    let range = start..start.wrapping_add((function.end - function.begin).into());
    let read = |from: u64, length: usize| {
        let offset = function.file_offset.saturating_add(from.wrapping_sub(start));
        let mut bytes = vec![0; length.min(range.end.saturating_sub(from) as usize)];
        module.file.read_exact_at(&mut bytes, offset).map(|()| bytes).unwrap_or_default()
    };
    let prolog = read(start, PROLOG_WINDOW);
    let ahead = if let CodeAddress::Instruction(ip) = address { read(ip, CODE_WINDOW) } else { Vec::new() };
    Rule::managed(
        architecture,
        &Method { range, prolog: &prolog, is_funclet: function.is_funclet },
        address,
        &ahead,
    )
}
