//! A wrong layout or garbage gives refusals: never a wrong name, a panic or a hang.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use perfbridge_clr::memory::{AttachError, Code, Memory, Runtime};
use perfbridge_linux::dotnet::ProcessMemory;
use perfbridge_testkit::dotnet::{App, versions};
use perfbridge_testkit::require;
use rustc_hash::FxBuildHasher;

use crate::support::{Waiting, all_methods, full_name};

/// The real memory, as `edit` changes it.
struct Edited<F>(Arc<ProcessMemory>, F);

impl<F: Fn(u64, &mut [u8]) + Send + Sync> Memory for Edited<F> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let length = self.0.read(address, buffer);
        self.1(address, &mut buffer[..length]);
        length
    }
}

fn is_generated(name: &str) -> bool {
    name.contains("dynamicClass") || name.contains("Emit.") || name.contains("Generated")
}

/// Some of the right names, among them all those of generated code, by the bodies' starts.
fn right_names(waiting: &Waiting) -> BTreeMap<u64, String> {
    let all = all_methods(&mut waiting.attach()).into_iter();
    let all = all.map(|(start, found)| (start, full_name(&found.unwrap().1)));
    all.enumerate()
        .filter(|(index, (_, name))| index % 12 == 0 || is_generated(name))
        .map(|(_, it)| it)
        .collect()
}

/// Fails the test at a wrong name, and says how many were given.
#[track_caller]
fn count_named(runtime: &mut Runtime, right: &BTreeMap<u64, String>, case: &str) -> usize {
    let mut snapshot = runtime.snapshot();
    let mut count = 0;
    for (index, (&start, name)) in right.iter().enumerate() {
        // Some are read together, and the others one by one.
        if index % 16 == 0 {
            snapshot.prefetch(&Vec::from_iter(right.range(start..).take(8).map(|(&start, _)| start)), 64);
        }
        if let Ok(Code::Method(body)) = snapshot.code_at(start)
            && let Ok(method) = snapshot.describe(&body)
        {
            assert_eq!((body.range.start, &full_name(&method)), (start, name), "{case}");
            count += 1;
        }
    }
    count
}

fn start(major: u32) -> Result<Waiting, perfbridge_testkit::Missing> {
    Ok(Waiting::start(App::build("Names", major)?.command(["--wait"]).env("DOTNET_EnableDiagnostics", "0")))
}

#[test]
fn another_versions_layout_is_refused() {
    for major in versions().into_iter().filter(|&major| major >= 6) {
        let mut waiting = require!(start(major));
        let right = right_names(&waiting);
        waiting.loaded.library.exports.descriptor = None;
        assert_eq!(count_named(&mut waiting.attach(), &right, "the right layout"), right.len());
        for other in (3..=11).filter(|&other| other != major) {
            waiting.loaded.library.exports.major = Some(other);
            let error = waiting.loaded.attach(waiting.memory.clone()).err();
            let is_refused = matches!(
                error,
                Some(AttachError::WrongLayout(_) | AttachError::UnknownVersion | AttachError::Unreadable)
            );
            assert!(is_refused, ".NET {major} was read as {other}: {error:?}");
        }
    }
}

/// The address and the content of the descriptor's JSON.
fn descriptor(waiting: &Waiting) -> (u64, serde_json::Value, usize) {
    let library = &waiting.loaded.library;
    let mut header = [0; 24];
    waiting.memory.read(library.load_bias + library.exports.descriptor.unwrap(), &mut header);
    let address = u64::from_le_bytes(header[16..].try_into().unwrap());
    let mut text = vec![0; u32::from_le_bytes(header[12..16].try_into().unwrap()) as usize];
    waiting.memory.read(address, &mut text);
    (address, serde_json::from_slice(&text).unwrap(), text.len())
}

#[test]
fn an_unknown_version_is_read_by_its_descriptor() {
    let mut waiting = require!(start(10));
    let right = right_names(&waiting);
    for major in [Some(11), None] {
        waiting.loaded.library.exports.major = major;
        assert_eq!(count_named(&mut waiting.attach(), &right, "the descriptor alone"), right.len());
    }
}

#[test]
fn no_wrong_offset_gives_a_wrong_name() {
    const TYPES: [&str; 11] = [
        "RangeSection",
        "RangeSectionFragment",
        "CodeHeapListNode",
        "RealCodeHeader",
        "MethodDesc",
        "MethodDescChunk",
        "StoredSigMethodDesc",
        "DynamicMethodDesc",
        "MethodTable",
        "EEClass",
        "Module",
    ];
    let waiting = require!(start(10));
    let (right, (address, mut real, size)) = (right_names(&waiting), descriptor(&waiting));
    real["types"].as_object_mut().unwrap().retain(|name, _| TYPES.contains(&name.as_str()));
    let (mut layouts, mut refused) = (0, 0);
    for (kind, fields) in real["types"].as_object().unwrap() {
        let offsets =
            fields.as_object().unwrap().iter().map(|(field, offset)| (field, offset.as_i64().unwrap()));
        let used = offsets
            .filter(|(field, _)| kind != "Module" || ["Path", "DynamicMetadata"].contains(&field.as_str()));
        for (field, wrong) in used.flat_map(|(field, offset)| [-8, 2, 8].map(|error| (field, offset + error)))
        {
            let mut changed = real.clone();
            changed["types"][kind][field] = wrong.into();
            let text = format!("{:size$}", changed.to_string()).into_bytes();
            let memory = Edited(waiting.memory.clone(), move |from: u64, bytes: &mut [u8]| {
                if from < address + size as u64 && address < from + bytes.len() as u64 {
                    for (at, byte) in (from..).zip(bytes) {
                        *byte = text.get(at.wrapping_sub(address) as usize).copied().unwrap_or(*byte);
                    }
                }
            });
            layouts += 1;
            match waiting.loaded.attach(Arc::new(memory)) {
                Ok(mut runtime) => {
                    _ = count_named(&mut runtime, &right, &format!("{kind}.{field} at {wrong}"))
                }
                Err(_) => refused += 1,
            }
        }
    }
    println!("{refused} of {layouts} layouts were refused at once");
    assert!(refused >= 30, "only {refused} of {layouts} layouts were refused");
}

#[test]
fn garbage_gives_no_wrong_name() {
    for major in versions().into_iter().filter(|&major| major >= 6) {
        let waiting = require!(start(major));
        // Generated code has its names in memory alone, where text that changed cannot be told from the true one.
        let mut right = right_names(&waiting);
        right.retain(|_, name| !is_generated(name));
        let mut named = 0;
        for seed in 0..24u64 {
            // One page in so many holds noise, or pointers into itself.
            let rarity = [1, 4, 40, 400][seed as usize % 4];
            let is_damaged = Arc::new(AtomicBool::new(true));
            let switch = is_damaged.clone();
            let memory = Edited(waiting.memory.clone(), move |from: u64, bytes: &mut [u8]| {
                let noise = |at: u64| FxBuildHasher.hash_one((FxBuildHasher.hash_one(at), seed));
                if switch.load(Ordering::Relaxed) && noise(from >> 12) % rarity == 0 {
                    for (at, word) in (from..).step_by(8).zip(bytes.as_chunks_mut::<8>().0) {
                        *word = if seed < 12 { noise(at) } else { from + noise(at) % 512 * 8 }.to_le_bytes();
                    }
                }
            });
            let memory = Arc::new(memory);
            let attached = waiting.loaded.attach(memory.clone());
            assert!(rarity > 1 || attached.is_err(), ".NET {major}: pure garbage passed the self-test");
            // What the self-test refuses may as well come after it.
            let mut runtime = attached.unwrap_or_else(|_| {
                is_damaged.store(false, Ordering::Relaxed);
                waiting.loaded.attach(memory).unwrap()
            });
            is_damaged.store(true, Ordering::Relaxed);
            named += count_named(&mut runtime, &right, &format!(".NET {major}, seed {seed}"));
        }
        assert!(named > 0, ".NET {major}: no damaged runtime was read at all");
    }
}
