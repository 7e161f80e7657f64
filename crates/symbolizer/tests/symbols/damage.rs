//! No file, however damaged, makes the symbolizer panic.

use std::sync::Arc;

use perfbridge_symbolizer::{Detail, MappedFile, Wanted, symbolize};
use perfbridge_testkit::dotnet::{self, App};
use perfbridge_testkit::{native, require};
use perfbridge_trace::{Frame, IlMapEntry, JitCode, Trace};

use crate::support::{Offer, module_of, scratch, shown, symbolized};

/// Copies that are cut off or overwritten here and there. `PERFBRIDGE_TEST_MUTATIONS` sets their number.
fn damaged(bytes: Vec<u8>) -> impl Iterator<Item = Vec<u8>> {
    let count = std::env::var("PERFBRIDGE_TEST_MUTATIONS").map_or(150, |count| count.parse().unwrap());
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = move |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    // Most of a small file is padding.
    let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    (0..count).map(move |round| {
        let mut copy = bytes.clone();
        for _ in 0..1 << below(6) {
            let value = [0, 0xff, 0x7f, below(256) as u8][below(4)];
            copy.iter_mut().skip(used[below(used.len())]).take(1 << below(3)).for_each(|byte| *byte = value);
        }
        copy.truncate(if round % 10 == 0 { below(bytes.len()) } else { bytes.len() });
        copy
    })
}

#[test]
fn damaged_binaries_and_pdbs_are_survived() {
    let folder = scratch();
    let (elf, pe) =
        (require!(native::elf(folder.path(), "g++")), require!(native::pe(folder.path(), "x86_64")));
    let packed = require!(native::elf(&folder.path().join("packed"), "g++ -flto -gz=zlib"));
    let managed = require!(dotnet::framework(10)).join("System.Collections.NonGeneric.dll");
    for (binary, file, addresses) in [
        (&elf, &elf, (0x1000..0x1100).step_by(5)),
        (&packed, &packed, (0x1000..0x1100).step_by(5)),
        (&pe, &pe, (0x1000..0x1100).step_by(5)),
        (&pe, &pe.with_extension("pdb"), (0x1000..0x1100).step_by(5)),
        (&managed, &managed, (0x10000..0x48000).step_by(1024)),
    ] {
        let (module, addresses) = (module_of(binary), Vec::from_iter(addresses));
        let named = damaged(std::fs::read(file).unwrap()).filter(|bytes| {
            _ = MappedFile::open(Arc::new(bytes.clone()), "file").map(|file| file.locate(0x1000));
            let trace =
                symbolized(&module, &addresses, &Offer(|_: &Wanted| Some(bytes.clone())), Detail::Lines);
            shown(&trace).iter().any(|name| !name.ends_with("!?"))
        });
        assert!(named.count() > 10, "{}: the damage never got past the headers", file.display());
    }
}

#[test]
fn a_damaged_portable_pdb_is_survived() {
    let app = require!(App::build("HotLine", 10));
    let mut clean = Trace::default();
    let (module, function) = (Some(clean.modules.push(module_of(&app.dll))), clean.texts.intern_ref("F()"));
    for row in 1..30 {
        let il_map = vec![IlMapEntry { native: 0, il: 200 }];
        let code =
            clean.code.push(JitCode { module, function, tier: None, token: Some(0x0600_0000 + row), il_map });
        clean.frames.intern(Frame::Jit { code, offset: 0 });
    }
    let with_lines = damaged(std::fs::read(app.dll.with_extension("pdb")).unwrap()).filter(|bytes| {
        let mut trace = clean.clone();
        symbolize(&mut trace, &Offer(|_: &Wanted| Some(bytes.clone())), Detail::Lines);
        !trace.source_files.is_empty()
    });
    assert!(with_lines.count() > 10);
}
