//! ReadyToRun for arm64, which differs in its machine and its table of functions: a real image, rewritten so.

use std::sync::Arc;

use object::LittleEndian as LE;
use object::read::pe::PeFile64;
use perfbridge_symbolizer::{Detail, ReadyToRunFunctions, SharedFile, Wanted};
use perfbridge_testkit::{dotnet, require};

use crate::support::{Offer, module_of, shown, symbolized};

const RUNTIME_FUNCTIONS: u32 = 102;
const LINUX_ARM64: u16 = 0xaa64 ^ 0x7b79;

/// The image, and the bounds of its functions. Their lengths become whole instructions of four bytes.
fn as_arm64(x64: &[u8]) -> (Vec<u8>, Vec<(u32, u32)>) {
    let pe = PeFile64::parse(x64).unwrap();
    let offset = |rva| pe.section_table().pe_file_range_at(rva).unwrap().0 as usize;
    let word = |at: usize| u32::from_le_bytes(x64[at..][..4].try_into().unwrap());
    let header = offset(word(offset(pe.data_directory(14).unwrap().virtual_address.get(LE)) + 64));
    let row = (header + 16..).step_by(12).find(|&row| word(row) == RUNTIME_FUNCTIONS).unwrap();
    let (table_rva, count) = (word(row + 4), word(row + 8) as usize / 12);
    let table = offset(table_rva);

    let (mut image, mut bounds) = (x64.to_vec(), Vec::new());
    let mut put = |at: usize, value: u32| image[at..][..4].copy_from_slice(&value.to_le_bytes());
    put(row + 8, count as u32 * 8);
    for index in 0..count {
        let (begin, end) = (word(table + index * 12), word(table + index * 12 + 4));
        let instructions = (end - begin) / 4;
        // Rows shrink by four bytes, which makes room for each one's unwind data. Its upper bits count other things.
        let unwind_data = count * 8 + index * 4;
        put(table + unwind_data, 0x1040_0000 | instructions);
        put(table + index * 8, begin);
        put(table + index * 8 + 4, table_rva + unwind_data as u32);
        bounds.extend((instructions > 0).then_some((begin, begin + instructions * 4)));
    }
    image[word(0x3c) as usize + 4..][..2].copy_from_slice(&LINUX_ARM64.to_le_bytes());
    (image, bounds)
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "on arm64, the other tests read real images")]
fn methods_have_the_same_names_and_their_own_bounds() {
    let dll = require!(dotnet::framework(10)).join("System.Collections.dll");
    let x64 = std::fs::read(&dll).unwrap();
    let (arm64, bounds) = as_arm64(&x64);
    let addresses: Vec<_> = bounds.iter().map(|&(_, end)| u64::from(end) - 1).collect();
    let names = |image: &Vec<u8>| {
        shown(&symbolized(
            &module_of(&dll),
            &addresses,
            &Offer(|_: &Wanted| Some(image.clone())),
            Detail::Names,
        ))
    };
    assert_eq!(names(&arm64), names(&x64));
    assert!(addresses.len() > 500 && names(&arm64).iter().all(|name| !name.ends_with("!?")));

    let functions = ReadyToRunFunctions::parse(&(Arc::new(arm64) as SharedFile)).unwrap();
    for (begin, end) in bounds {
        assert_eq!(
            functions.function_at(begin).map(|function| (function.begin, function.end)),
            Some((begin, end))
        );
    }
}
