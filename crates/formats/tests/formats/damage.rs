//! Files that are cut short or damaged.

use perfbridge_formats::Format;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::{
    SCRIPT, gzipped, inclusive, notes, read, refusal, stacks, texts, try_read, written, zipped,
};

/// Enough distinct samples that half of any format's file holds some.
fn long_script() -> String {
    let event = |index: u32| {
        let (leaf, address) = (index % 50, index.wrapping_mul(2_654_435_761));
        format!(
            "app 1/{} [000] 1.{index:04}00: 1000000 cpu-clock: \n\t{address:x} f{leaf} (m)\n\t20 main (m)\n\n",
            index / 100 + 1
        )
    };
    (0..3000).map(event).collect()
}

#[test]
fn a_file_that_is_cut_short_gives_what_it_holds_with_a_warning() {
    let script = long_script();
    let trace = read(&script);
    let own =
        [Format::PerfViewXml, Format::PerfViewXmlZip, Format::Speedscope, Format::Pprof, Format::Archive];
    let packed = [gzipped(script.as_bytes()), zipped(&[("a.trace/perf.data.txt", script.as_bytes())])];
    for (index, whole) in own.map(|format| written(&trace, format).0).into_iter().chain(packed).enumerate() {
        for tenths in [7, 9] {
            let cut = try_read(&whole[..whole.len() * tenths / 10])
                .unwrap_or_else(|error| panic!("{index}: {error}"));
            assert!(notes(&cut).contains("cut short"), "{index}");
            let kept = inclusive(&stacks(&cut), &["m!main > m!f"]);
            assert!((500.0..=3000.0).contains(&kept), "{index}: {kept}");
        }
    }
}

#[test]
fn our_archive_cut_anywhere_after_its_text_keeps_every_sample() {
    let trace = read(SCRIPT);
    let whole = written(&trace, Format::Archive).0;
    let entries: Vec<_> = (0..whole.len()).filter(|&at| whole[at..].starts_with(b"PK\x03\x04")).collect();
    assert_eq!(entries.len(), 4);
    for length in entries[1]..whole.len() - 1 {
        let cut = try_read(&whole[..length]).unwrap_or_else(|error| panic!("{length}, {entries:?}: {error}"));
        assert!(notes(&cut).contains("cut short"), "{length}");
        assert_eq!(inclusive(&stacks(&cut), &["nginx!main"]), 3.0, "{length}");
    }
}

#[test]
fn a_folded_line_without_its_weight_is_the_cut() {
    let trace = read("a;b 3\na;c");
    assert_eq!((stacks(&trace).len(), notes(&trace).contains("cut short")), (1, true));
}

#[test]
fn a_wrong_checksum_is_noticed_past_the_end_of_the_document() {
    // Longer than what is read to recognise it.
    let xml = "<StackSource><Sample Metric='7'>f</Sample></StackSource>".to_owned() + &"\n".repeat(2 << 20);
    let mut packed = gzipped(xml.as_bytes());
    assert_eq!(stacks(&read(&packed))["f"], 7.0);
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert!(refusal(packed).contains("checksum"));
}

fn samples() -> Vec<Vec<u8>> {
    let mut pprof = Vec::new();
    let packed = written(&read(SCRIPT), Format::Pprof).0;
    std::io::copy(&mut flate2::read::GzDecoder::new(packed.as_slice()), &mut pprof).unwrap();
    texts().into_iter().map(String::into_bytes).chain([pprof]).collect()
}

/// Reading may fail. If it does not, the trace is sound and every format takes it or says why not.
pub(crate) fn survives(mut bytes: Vec<u8>, edits: &[(Index, u8)]) {
    edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
    let Some(trace) = try_read(bytes).ok().filter(|trace| trace.default_view().is_some()) else { return };
    trace.validate().unwrap();
    let stacks = crate::support::named(&trace);
    for &format in Format::ALL {
        let profile = perfbridge_formats::Profile { name: "test", trace: &trace, stacks: &stacks };
        let result = perfbridge_formats::write(format, std::io::sink(), profile);
        assert!(result.is_ok() || format == Format::Svg, "{format}: {result:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_damage_is_a_panic(
        bytes in prop::sample::select(samples()),
        edits in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), b'-'..=b'9']), 1..4),
    ) {
        survives(bytes, &edits);
    }
}
