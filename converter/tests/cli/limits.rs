//! Input that is past a limit, or made to be costly below it, under caps on memory and CPU time.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::process::Command;

use perfbridge_archive::Zip;
use perfbridge_formats::limits;
use perfbridge_testkit::{program, require};
use tempfile::TempDir;

use crate::run::{Finished, finish};

const SAMPLE: &str = "app 1/1 [000] 1.000000: 1000000 cpu-clock:\n";
const XML: &str = "<StackSource><Samples><Sample>";
const JSON: &str = r#"{"StackSource": {"Samples": [{"Stack": ["#;

struct Folder(TempDir);

impl Folder {
    fn with(input: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("input"), input).unwrap();
        Self(folder)
    }

    /// Runs a script in which `converter` is killed past 400 MB of data or 30 s of CPU time, even a debug build.
    fn run(&self, script: &str) -> Finished {
        let capped = r#"converter() (ulimit -d 400000 -t 30; exec "$0" "$@")"#;
        let arguments = ["-c", &format!("{capped}\n{script}"), env!("CARGO_BIN_EXE_converter")];
        finish(Command::new("bash").args(arguments).current_dir(&self.0))
    }

    #[track_caller]
    fn refuses(&self, script: &str, cause: &str) {
        let message = self.run(script).failure(1);
        assert!(message.contains(cause), "{message}");
    }

    /// Packs what `content` gives as `input`, in a zip file.
    fn zip(&self, entry: &str, mut content: impl Read) {
        let mut zip = Zip::new(File::create(self.0.path().join("input")).unwrap());
        io::copy(&mut content, &mut zip.entry(entry).unwrap()).unwrap();
        zip.finish().unwrap();
    }
}

#[track_caller]
fn refused(input: impl AsRef<[u8]>, cause: &str) {
    Folder::with(input).refuses("converter report input", cause);
}

#[test]
fn a_bomb_is_refused_in_zip_and_in_gzip() {
    let folder = Folder::with("");
    folder.zip("perf.data.txt", SAMPLE.as_bytes().chain(io::repeat(b' ').take(2 * limits::ALWAYS_EXPANDED)));
    // Without its last bytes, a zip file is read from the front, and no size is declared.
    folder.refuses("converter report input", "500 times");
    folder.run("head -c -30 input >cut; converter report cut").failure(1);

    let members = "head -c 10M /dev/zero | gzip >zeros; for _ in {1..1000}; do cat zeros; done";
    folder.refuses(
        &format!("({{ printf Nettrace | gzip; {members}; }}) >bomb; converter report bomb"),
        "500 times",
    );
}

#[test]
fn layers_that_are_each_within_the_ratio_do_not_multiply_it() {
    // About 100 times in the inner layer, and as much again in the outer.
    let part = "{ seq 3000; head -c 1M /dev/zero; } | gzip >part";
    let layers = r"{ printf 'Nettrace\0' | gzip; cat $(yes part | head -2000); } | gzip >bomb";
    let folder = Folder::with("");
    folder.refuses(&format!("{part}; {layers}; converter report bomb"), "500 times");
    folder.refuses("cat bomb | converter report -", "500 times");
}

#[test]
fn an_image_past_a_limit_is_refused() {
    // `entry NAME SIZE KIND` is the header alone.
    const TOOLS: &str = r#"
        entry() { python3 -c 'import sys, tarfile
header = tarfile.TarInfo(sys.argv[1]); header.size, header.type = int(sys.argv[2]), sys.argv[3].encode()
sys.stdout.buffer.write(header.tobuf(tarfile.GNU_FORMAT))' "$@"; }
        head -c 10M /dev/zero | gzip >part; zeros() { cat $(yes part | head -1000); }
        saved() { echo "[{\"Layers\": [$(yes '"layer"' | head -$1 | paste -sd,)]}]" >manifest.json; tar -c manifest.json layer; }
    "#;
    require!(program("python3"));
    let folder = Folder::with(SAMPLE);
    for (recipe, cause) in [
        ("{ entry zeros 8000000000 0 | gzip; zeros; } >layer; saved 1", "expands more than 500 times"),
        ("{ entry part 0 0 | gzip; zeros; } >layer; saved 1", "expands more than 500 times"),
        ("entry f 0 0 >one; cat $(yes one | head -1000) >layer; saved 100000", "expands more than 500 times"),
        ("entry name 8000000000 L | gzip; zeros", "header is larger than 1 MiB"),
        ("entry $(printf %05000d 0) 0 0", "longer than 4096 bytes"),
        ("{ entry large 40000000000 0; echo content; } | gzip", "more than 32 GiB"),
    ] {
        folder.refuses(&format!("{TOOLS}\n({recipe}) >image; converter report input --image image"), cause);
    }
}

#[test]
fn a_line_of_two_gigabytes_is_refused_in_every_text_format() {
    for start in [SAMPLE, "a;b 1\n", "a;", XML, "<StackSource a=\"", &format!("{JSON}\"")] {
        let script = r"{ cat input; head -c 2G /dev/zero | tr '\0' x; } 2>/dev/null | converter report -";
        Folder::with(start).refuses(script, "longer than 16 MiB");
    }
    let in_parts =
        "{ cat input; yes \"$(printf %1000s)&amp;\" | head -c 2G; } 2>/dev/null | converter report -";
    Folder::with(XML).refuses(in_parts, "longer than 16 MiB");
}

fn linked_xml(callers: impl Iterator<Item = i64>, samples: impl Iterator<Item = usize>) -> String {
    let stack = |(id, caller)| format!(r#"<Stack ID="{id}" CallerID="{caller}" FrameID="{}"/>"#, id % 2);
    format!(
        r#"<StackSource><Frames><Frame ID="0">f</Frame><Frame ID="1">g</Frame></Frames>
           <Stacks>{}</Stacks><Samples>{}</Samples></StackSource>"#,
        String::from_iter(callers.enumerate().map(stack)),
        String::from_iter(samples.map(|stack| format!(r#"<Sample StackID="{stack}"/>"#)))
    )
}

#[test]
fn a_cycle_among_xml_stacks_is_refused() {
    refused(linked_xml([0].into_iter(), 0..1), "in a cycle");
    refused(linked_xml((1..1000).chain([500]), 0..1), "in a cycle");
}

#[test]
fn endlessly_nested_xml_and_json_are_refused() {
    refused("<StackSource>".repeat(1_000_000), "more than 100 deep");
    refused(
        format!(r#"{{"StackSource": {{"Samples": [{{"Time": {}"#, "[".repeat(1_000_000)),
        "recursion limit",
    );
}

/// A stream of version 6 with its header, and then a block that declares `size` bytes.
fn nettrace(kind: u32, size: usize, body: &[u32]) -> Vec<u8> {
    let header = [1 << 24 | 40, 2025 | 1 << 16, 1 << 16, 0, 0, 0, 0, 1_000_000, 0, 8, 0];
    let block = [kind << 24 | size as u32];
    let words = [&[0, 6, 0], &header[..], &block, body].concat();
    b"Nettrace".iter().copied().chain(words.into_iter().flat_map(u32::to_le_bytes)).collect()
}

#[test]
fn a_stack_of_a_million_frames_is_refused() {
    let million = |frame: &str| frame.repeat(1_000_000);
    let speedscope = r#"{"shared": {"frames": [{"name": "f"}]}, "profiles": [{"weights": [1], "samples": [["#;
    for text in [
        format!("{SAMPLE}{}", million("\t10 f (m)\n")),
        format!("{}g 1\n", million("f;")),
        format!("{XML}{}</Sample></Samples></StackSource>", million("f\n")),
        format!(r#"{JSON}{}"g"]}}]}}}}"#, million(r#""f","#)),
        format!("{speedscope}{}0]]}}]}}", million("0,")),
    ] {
        refused(text, "more than 100000 frames");
    }
    let stacks = [vec![1, 1, 8_000_000], vec![7; 2_000_000]].concat();
    refused(nettrace(5, 4 * stacks.len(), &stacks), "more than 1024 frames");
}

#[test]
fn a_deep_stack_with_a_sample_at_every_level_is_reported_and_drawn() {
    let depth = limits::STACK_DEPTH / 2;
    let folder = Folder::with(linked_xml(-1..depth as i64 - 1, 0..depth));
    let drawn = folder.run("converter convert input -o out.svg").success();
    assert!(drawn.stderr.contains("more than 1000 deep"), "{}", drawn.stderr);
    assert_eq!(folder.run("converter report input --json").json()["total"], depth as f64);
    folder.run("converter report input --tree").success();
}

#[test]
fn a_long_line_is_not_scanned_again_for_each_of_endless_warnings() {
    let text = format!("{SAMPLE}\t10 {}{}(m)\n", "f".repeat(4 << 20), "BFD: x\n".repeat(20_000));
    // A name's length is checked once the whole text is read.
    refused(&text, "longer than 1 MiB");
    let text = text.replace(&"f".repeat(4 << 20), &"f".repeat(limits::NAME_LENGTH - 100));
    assert_eq!(Folder::with(text).run("converter report input --json").json()["total"], 1.0);
}

#[test]
fn a_huge_declared_count_reserves_nothing() {
    let honest = linked_xml([-1].into_iter(), 0..1);
    let boastful = ["Frames", "Stacks", "Samples"].iter().fold(honest, |xml, list| {
        xml.replace(&format!("<{list}>"), &format!(r#"<{list} Count="2000000000">"#))
    });
    assert_eq!(Folder::with(boastful).run("converter report input --json").json()["total"], 1.0);

    refused(nettrace(5, 8, &[1, u32::MAX]), "is damaged");
    refused(nettrace(5, 12, &[1, 1, u32::MAX]), "is damaged");

    let mut perf_data = b"PERFILE2".to_vec();
    for field in [104, 136, 104, 136 << 40, 104, 1 << 60, 0, 0, 0, 0, 0, 0_u64] {
        perf_data.write_all(&field.to_le_bytes()).unwrap();
    }
    refused(perf_data, "cannot read input");
    refused(b"\x0a\x00\x0a\x00\x32\x00\x32\x00\x12\xff\xff\xff\xff\xff\xff\xff\x7f", "the pprof message");
}

#[test]
fn weights_that_cannot_be_added_up_are_refused() {
    refused("a;b 9000000000000000000\na;c 9000000000000000000\n", "too large to add up");
    refused(SAMPLE.replace("1000000", "9000000000000000000").repeat(2), "too large to add up");
}

#[test]
fn a_long_name_is_not_copied_for_each_of_endless_uses() {
    let named = |length, depth: i64, samples| {
        linked_xml(-1..depth - 1, samples).replace(">f<", &format!(">{}<", "f".repeat(length)))
    };
    refused(named(limits::NAME_LENGTH + 1, 1, 0..1), "longer than 1 MiB");

    let folder = Folder::with(named(limits::NAME_LENGTH, 900, 899..900));
    folder.refuses("converter report input --tree", "average more than 2048 bytes");
    folder.refuses("converter convert input -o out.svg", "longer than 16 MiB");
    folder.refuses("converter convert input -o out.folded", "longer than 16 MiB");
    Folder::with(named(10_000, 900, 0..900)).refuses("converter convert input -o out.svg", "1 GiB of names");
}

#[test]
fn endless_tiny_rows_in_an_archive_are_refused() {
    let folder = Folder::with("");
    for (tables, row, count, cause) in [
        (r#"{"captures": [{"notes": [ROWS""]}]}"#, r#""a","#, 3_000_000, "values"),
        (r#"{"captures": [ROWS{}]}"#, "{},", 3_000_000, "values"),
        (r#"{"captures": [{"notes": [ROWS""]}]}"#, r#""a","#, 100_000, "100000 captures and notes"),
    ] {
        let mut zip = Zip::new(File::create(folder.0.path().join("input")).unwrap());
        let tables = tables.replace("ROWS", &row.repeat(count));
        for (name, text) in [("manifest", r#"{"version": 1, "writer": ""}"#), ("tables", &tables)] {
            zip.entry(&format!("a.trace/perfbridge/{name}.json"))
                .unwrap()
                .write_all(text.as_bytes())
                .unwrap();
        }
        zip.finish().unwrap();
        folder.refuses("converter report input", cause);
    }
}

#[test]
fn thousands_of_very_deep_stacks_are_not_spelled_out() {
    let folder = Folder::with(linked_xml(-1..19_999, 13_000..20_000));
    for format in ["trace", "folded", "speedscope", "pprof", "chrome"] {
        folder
            .refuses(&format!("converter convert input -o out --format {format}"), "more than 10000 frames");
    }
    folder
        .run("converter convert input -o out.perfView.xml.zip && converter convert input -o out.firefox.json")
        .success();
}
