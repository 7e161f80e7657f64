//! A file as people save, pack and repack it gives the clean file's result.

use std::io::{Cursor, Read};

use perfbridge_formats::Format;

use crate::support::{SCRIPT, gzipped, notes, read, refusal, rooted, texts, weights, written, zipped};

#[test]
fn line_ends_encodings_and_packing_change_nothing() {
    for text in texts() {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let variants = [
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            windows.into_bytes(),
            format!("\n\n{text}\n\n").into_bytes(),
            text.trim_end().into(),
            gzipped(text.as_bytes()),
            zipped(&[("README", b"Taken on Monday."), ("run/CAPTURE.TXT", &gzipped(text.as_bytes()))]),
        ];
        let clean = rooted(&read(&text));
        for (index, variant) in variants.iter().enumerate() {
            let trace = read(variant);
            assert_eq!(
                (rooted(&trace), notes(&trace)),
                (clean.clone(), String::new()),
                "variant {index} of {text}"
            );
        }
    }
}

#[test]
fn comments_and_decimal_commas_change_nothing() {
    let text =
        format!("# ========\n# captured on : Mon\n# hostname : web-1\n#\n{}", SCRIPT.replace("100.", "100,"));
    let trace = read(text);
    assert_eq!(trace.views, read(SCRIPT).views);
    assert_eq!(trace.captures.rows()[0].host.as_deref(), Some("web-1"));
    assert_eq!(rooted(&read("# from a script\na;b 1\n")), rooted(&read("a;b 1\n")));
}

#[test]
fn a_title_changes_nothing_but_the_notes() {
    for text in [SCRIPT, "a;b 1\n"] {
        let trace = read(format!("Profile of web-1, on Monday\n\n{text}"));
        assert_eq!(rooted(&trace), rooted(&read(text)));
        assert!(notes(&trace).contains("Profile of web-1"), "{}", notes(&trace));
    }
}

#[test]
fn the_letter_case_of_perfviews_names_changes_nothing() {
    let xml = r#"<StackSource Unit="ms"><Frames><Frame ID="0">f</Frame></Frames><Stacks><Stack ID="0" FrameID="0"/>
        </Stacks><Samples><Sample StackID="0" Metric="2.5"/></Samples></StackSource>"#;
    let trace = read(xml.to_lowercase());
    assert_eq!((&trace.views, rooted(&trace)), (&read(xml).views, weights([("f", 2.5)])));

    let json = r#"{"stackSource": {"samples": [{"time": 1, "metric": 2.5, "stack": ["g", "f"]}]}}"#;
    assert_eq!(rooted(&read(json)), weights([("f > g", 2.5)]));
}

#[test]
fn xml_is_read_in_the_encoding_that_it_declares() {
    let xml = |encoding: &str, name: &[u8]| {
        let start = format!("<?xml version='1.0' encoding='{encoding}'?>\n<StackSource><Sample>");
        [start.as_bytes(), name, b"</Sample></StackSource>"].concat()
    };
    let name = |bytes: Vec<u8>| rooted(&read(bytes)).pop_first().unwrap().0;
    assert_eq!(name(xml("windows-1252", b"Gr\xf6\xdfe\x80")), "Größe€");
    assert_eq!(name(xml("ISO-8859-1", b"Gr\xf6\xdfe")), "Größe");
    assert_eq!(name(xml("Shift_JIS", b"\x8c\x76\x8e\x5a")), "計算");
    assert_eq!(name(xml("utf-16", "Größe".as_bytes())), "Größe");
    assert!(refusal(xml("EBCDIC", b"f")).contains("the encoding \"EBCDIC\" is not known"));

    // An editor that saves it otherwise leaves the declaration as it was.
    let marked = format!("\u{feff}{}", String::from_utf8(xml("windows-1252", "Größe".as_bytes())).unwrap());
    assert_eq!(name(marked.encode_utf16().flat_map(u16::to_le_bytes).collect()), "Größe");
    assert_eq!(name(marked.into_bytes()), "Größe");
}

#[test]
fn an_encoding_that_is_not_declared_is_warned_of() {
    for text in texts() {
        let latin: Vec<_> = text.chars().map(|letter| u8::try_from(letter).unwrap_or(b'_')).collect();
        let trace = read(latin);
        assert!(notes(&trace).contains("not UTF-8"), "{text}");
        assert!(rooted(&trace).keys().any(|stack| stack.contains("Gr\u{fffd}\u{fffd}e(")), "{text}");
    }
}

#[test]
fn a_second_xml_document_is_not_passed_over() {
    let xml = written(&read(SCRIPT), Format::PerfViewXml).0;
    assert!(refusal(xml.repeat(2)).contains("a second document starts here"));
    assert_eq!(rooted(&read([&xml[..], b"<!-- end -->\n$ "].concat())), rooted(&read(&xml)));
}

#[test]
fn a_name_is_not_taken_for_the_signature_of_another_format() {
    for name in ["NettraceReader", "StackSource", "traceEvents", &format!("{}mustard", "x".repeat(256))] {
        let trace = read(format!("{name};f 1\n"));
        assert_eq!(rooted(&trace), weights([(format!("{name} > f"), 1.0)]));
        assert_eq!(rooted(&read(written(&trace, Format::Speedscope).0)), rooted(&trace));
    }
}

#[test]
fn an_archive_may_be_unpacked_and_zipped_again() {
    let mut zip = zip::ZipArchive::new(Cursor::new(written(&read(SCRIPT), Format::Archive).0)).unwrap();
    let mut files = vec![("__MACOSX/._perf.data.txt".to_owned(), b"litter".to_vec())];
    for index in (0..zip.len()).rev() {
        let (mut file, mut content) = (zip.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut content).unwrap();
        files.push((
            format!("Desktop/{}", String::from_utf8_lossy(file.name_raw())).replace('/', "\\"),
            content,
        ));
    }
    let files: Vec<_> = files.iter().map(|(name, content)| (name.as_str(), content.as_slice())).collect();
    assert_eq!(rooted(&read(zipped(&files))), rooted(&read(SCRIPT)));
}

#[test]
fn what_is_no_capture_is_told_apart() {
    let two = zipped(&[("a.folded", b"a;b 1\n"), ("b.folded", b"a;b 1\n")]);
    let cases: [(&[u8], &str); 7] = [
        (b"", "it is empty"),
        (b"Dear all,\nhere is the trace.\n", "\"Dear all,\", is in no known format"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "binary data"),
        (b"{\"name\": 1}", "neither speedscope's nor PerfView's"),
        (b"\xfd7zXZ\0", "unpack it first"),
        (b"# ========\n# captured on : Mon\n", "holds no events"),
        (&two, "several captures, such as a.folded and b.folded"),
    ];
    for (bytes, cause) in cases {
        assert!(refusal(bytes).contains(cause), "{}", refusal(bytes));
    }
}
