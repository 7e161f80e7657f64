//! PE files and PDBs from clang and lld, against LLVM's reader; and NGEN's PDBs.

use std::path::Path;

use perfbridge_symbolizer::{Detail, LocalFiles, Wanted};
use perfbridge_testkit::native::{self, shell};
use perfbridge_testkit::{fixture, program, require};
use perfbridge_trace::{Checksum, Module, ModuleKind, PdbIdentity};

use crate::support::{
    Offer, chains, hex, hex_list, module_of, parse_addr2line, scratch, shown, symbolized, why_missing,
};

/// The RVAs of each function, by the PDB's own list.
fn functions(folder: &Path) -> Vec<(String, std::ops::Range<u64>)> {
    const TEXT_RVA: u64 = 0x1000;
    let dump = shell(folder, "llvm-pdbutil dump -symbols Orders.pdb");
    let lines: Vec<_> = dump.lines().collect();
    let function = |pair: &[&str]| {
        let name = pair[0].contains("PROC32").then(|| pair[0].split('`').nth(1))??;
        let (offset, size) = pair[1].split_once("addr = 0001:")?.1.split_once(", code size = ")?;
        let start = TEXT_RVA + offset.parse::<u64>().unwrap();
        Some((name.to_owned(), start..start + size.parse::<u64>().unwrap()))
    };
    lines.windows(2).filter_map(function).collect()
}

#[test]
fn names_inline_frames_and_lines_equal_those_of_llvm() {
    require!(program("llvm-pdbutil").and(program("llvm-symbolizer")));
    for architecture in ["x86_64", "i686", "aarch64"] {
        let folder = scratch();
        let module = module_of(&require!(native::pe(folder.path(), architecture)));
        let functions = functions(folder.path());
        assert_eq!(functions.len(), 4);
        for (name, range) in &functions {
            let trace = symbolized(&module, &[range.start, range.end - 1], &LocalFiles, Detail::Names);
            assert_eq!(shown(&trace), [0, 1].map(|_| format!("orders!{name}")));
            // Padding, or the next function.
            assert_ne!(
                shown(&symbolized(&module, &[range.end], &LocalFiles, Detail::Names)),
                [format!("orders!{name}")]
            );
        }

        let addresses: Vec<_> = functions.into_iter().flat_map(|(_, range)| range).collect();
        // LLVM 14 misreads the lines of inline sites in a PDB, so it gets the DWARF of the same object file.
        let command = "lld-link /dll /noentry /nodefaultlib /debug:dwarf /out:Dwarf.dll orders.obj
                       llvm-symbolizer --output-style=GNU --relative-address -ai -e Dwarf.dll";
        let theirs = parse_addr2line(&shell(folder.path(), &format!("{command} {}", hex_list(&addresses))));
        let trace = symbolized(&module, &addresses, &LocalFiles, Detail::Inlines);
        // A PDB cannot say that code has no line.
        let pairs: Vec<_> =
            chains(&trace).into_iter().zip(theirs).filter(|(_, theirs)| !theirs[0].1.is_empty()).collect();
        assert!(pairs.len() > addresses.len() * 3 / 4);
        pairs.iter().for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{architecture}"));
        assert!(shown(&trace).contains(&"orders!shop::audit;orders!shop::charge;orders!shop::tax".into()));
        let sum = shell(folder.path(), "md5sum orders.cpp")[..32].parse().unwrap();
        assert_eq!(trace.source_files.rows()[0].checksum, Some(Checksum::Md5(sum)));
    }
}

#[test]
fn a_pdb_must_have_the_guid_and_the_age() {
    require!(program("llvm-pdbutil"));
    let folder = scratch();
    let module = module_of(&require!(native::pe(folder.path(), "x86_64")));
    let identity = module.identity.native_pdb.clone().unwrap();
    let summary = shell(folder.path(), "llvm-pdbutil dump -summary Orders.pdb");
    assert!(summary.contains(&format!("GUID: {{{}}}", identity.guid).to_uppercase()), "{summary}");

    let pdb = std::fs::read(folder.path().join("Orders.pdb")).unwrap();
    let finder = Offer(|wanted: &Wanted| matches!(wanted, Wanted::WindowsPdb(_)).then(|| pdb.clone()));
    for other in
        [PdbIdentity { age: 2, ..identity.clone() }, PdbIdentity { guid: Default::default(), ..identity }]
    {
        let mut module = module.clone();
        module.identity.native_pdb = Some(other);
        let trace = symbolized(&module, &[0x1000], &finder, Detail::Names);
        assert_eq!(
            (shown(&trace), why_missing(&trace)),
            (vec!["orders!?".into()], "offered: it belongs to another build")
        );
    }
}

#[test]
fn without_a_pdb_only_exports_with_known_bounds_are_named() {
    require!(program("llvm-pdbutil"));
    for architecture in ["x86_64", "aarch64", "i686"] {
        let folder = scratch();
        let module = module_of(&require!(native::pe(folder.path(), architecture)));
        let functions = functions(folder.path());
        std::fs::remove_file(folder.path().join("Orders.pdb")).unwrap();
        for (name, range) in functions {
            // A 32-bit image has no table of bounds.
            let name = if name.contains("::") || architecture == "i686" { "?" } else { &name };
            let trace = symbolized(&module, &[range.start, range.end - 1], &LocalFiles, Detail::Lines);
            assert_eq!(shown(&trace), [0, 1].map(|_| format!("orders!{name}")), "{architecture}");
        }
    }
}

#[test]
fn an_ngen_pdb_names_methods_if_its_layout_fits_the_image() {
    let capture = require!(fixture("etl/net.4.5.x86.old.etl.zip"));
    let folder = scratch();
    // `unzip` warns of the backslashes, and so fails.
    let path = shell(
        folder.path(),
        &format!("unzip -q '{}' '*mscorlib*' || true; find . -type f", capture.display()),
    );
    let (guid, age) = path.split('/').nth(3).unwrap().split_at(32);
    let pdb = std::fs::read(folder.path().join(path.trim())).unwrap();
    let finder = Offer(|wanted: &Wanted| matches!(wanted, Wanted::WindowsPdb(_)).then(|| pdb.clone()));

    let mut module = Module::new(ModuleKind::Managed, r"C:\Windows\assembly\mscorlib.ni.dll");
    module.identity.native_pdb = Some(PdbIdentity {
        path: "mscorlib.ni.pdb".into(),
        guid: guid.parse().unwrap(),
        age: hex(age) as u32,
    });
    module.identity.image_size = Some(0xfb_f000);
    let names = shown(&symbolized(&module, &[0x2d_1400, 0x2d_13ff, 0xfb_f000], &finder, Detail::Lines));
    assert_eq!([&*names[0], &names[2]], ["mscorlib!System.DateTime.get_Now()", "mscorlib!?"]);
    assert_ne!(names[1], names[0]);

    module.identity.image_size = Some(0xfc_0000);
    assert_eq!(shown(&symbolized(&module, &[0x2d_1400], &finder, Detail::Lines)), ["mscorlib!?"]);
}
