//! Archives that were repacked, damaged or made to do harm.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

use std::io::{Cursor, Write};

use perfbridge_archive::{Error, SampleWriter, Unzip, limits, read};
use perfbridge_trace::{NamedStacks, NamingOptions, Stacks};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::traces::{bursts, stored};

fn repacked(mut edit: impl FnMut(&mut String, &mut Vec<u8>)) -> Cursor<Vec<u8>> {
    let mut original = Unzip::new(Cursor::new(stored(&bursts()).0)).unwrap();
    let files: Vec<_> = original.files().map(|(index, name)| (index, name.to_owned())).collect();
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (index, mut name) in files.into_iter().rev() {
        let mut bytes = original.bytes(index).unwrap();
        edit(&mut name, &mut bytes);
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap()
}

fn with_entry(suffix: &str, content: &[u8]) -> Error {
    let edit = |name: &mut String, bytes: &mut Vec<u8>| {
        if name.ends_with(suffix) {
            *bytes = content.to_vec();
        }
    };
    read(repacked(edit)).unwrap_err()
}

#[test]
fn repacking_changes_nothing() {
    let moved = repacked(|name, _| *name = format!("Größe\\{}", name.replace('/', "\\").to_uppercase()));
    assert_eq!(read(moved).unwrap(), bursts());
}

#[test]
fn a_newer_version_is_refused_with_the_cure() {
    let message = with_entry("manifest.json", br#"{"version": 999, "more": []}"#).to_string();
    assert!(message.contains("version 999") && message.contains("install a newer"), "{message}");
}

#[test]
fn a_zip_bomb_is_refused() {
    let error = with_entry("tables.json", &vec![b' '; limits::ALWAYS_EXPANDED as usize + 1]);
    assert!(matches!(error, Error::Bomb(_)), "{error}");
}

#[test]
fn a_huge_declared_length_is_only_damage() {
    let batch = [[0xff; 8].as_slice(), &[0xff, 0xff, 0xff, 0xff, 0xff, 0x7f]].concat();
    assert!(matches!(with_entry("samples.bin", &batch), Error::Damaged { .. }));
}

#[test]
fn a_bottomless_stack_is_refused() {
    let mut stacks = Stacks::default();
    stacks.extend(None, vec![0.into(); limits::STACK_DEPTH + 1]);
    let mut samples = SampleWriter::new(Vec::new());
    samples.write_batch(&stacks, &[]).unwrap();
    let message = with_entry("samples.bin", &samples.finish().unwrap()).to_string();
    assert!(message.contains("more than 100000 frames"), "{message}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_survives_damage_is_usable(at: prop::sample::Index, byte: u8, in_tables: bool) {
        let damaged = repacked(|name, bytes| {
            if name.ends_with(if in_tables { "tables.json" } else { "samples.bin" }) {
                *at.get_mut(bytes) = if in_tables { b'0' + byte % 10 } else { byte };
            }
        });
        if let Ok(trace) = read(damaged) {
            prop_assert_eq!(trace.validate(), Ok(()));
            trace.views.iter().for_each(|view| drop(NamedStacks::new(&trace, view, NamingOptions::default())));
            stored(&trace);
        }
    }
}
