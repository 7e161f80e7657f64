//! `report` and `diff`: their output, warnings and exit statuses.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::run::converter;

/// A baseline and an input, in which `slow` grew, `fast` shrank and `gone` went.
fn captures() -> (TempDir, [PathBuf; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let texts = [
        ("before.folded", "main;slow 1000\nmain;fast 2000\nmain;=same() 900\nmain;old;gone 100\n"),
        ("after.folded", "main;slow 2500\nmain;fast 1000\nmain;=same() 900\n"),
    ];
    let paths = texts.map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    (folder, paths)
}

#[test]
fn a_pattern_that_matches_nothing_warns_and_a_bad_one_is_wrong_usage() {
    let (_folder, [capture, _]) = captures();
    let finished = converter!["report", capture, "--fold", "slow;nothing", "--csv"].success();
    assert_eq!(finished.stderr, "warning: the fold pattern 'nothing' matches nothing\n");
    let starts: Vec<_> =
        finished.stdout.lines().map(|line| line.splitn(3, ',').take(2).collect::<Vec<_>>()).collect();
    assert_eq!(starts[1..4], [["fast", "2000"], ["main", "1000"], ["'=same()", "900"]]);
    assert!(converter!["report", capture, "--group", "{"].failure(2).contains("the group pattern '{'"));
}

#[test]
fn fail_above_judges_the_total_or_the_shares() {
    let (_folder, [before, after]) = captures();
    converter!["diff", before, after, "--fail-above", "10"].success();
    assert!(
        converter!["diff", before, after, "--fail-above", "9.9"].failure(3).contains("total grew by 10.00%")
    );
    // From a quarter of 4,000 to 2,500 of 4,400.
    let message = converter!["diff", before, after, "--normalize", "--fail-above", "30"].failure(3);
    assert!(message.contains("slow grew by 31.82 points"), "{message}");
    converter!["diff", before, after, "--fail-above", "99", "--include", "gone"].failure(1);
}

#[test]
fn a_written_difference_reads_back_as_the_same_difference() {
    let (folder, [before, after]) = captures();
    for name in ["diff.perfView.xml", "diff.pb.gz", "diff.folded"] {
        let output = folder.path().join(name);
        converter!["diff", before, after, "-o", output].success();
        let report = converter!["report", output, "--json", "--top", "3"].json();
        let rows = report["rows"].as_array().unwrap().iter();
        let costs: Vec<_> =
            rows.map(|row| (row["name"].as_str().unwrap(), row["exclusive"].as_f64().unwrap())).collect();
        assert_eq!(costs, [("slow", 1500.0), ("fast", -1000.0), ("gone", -100.0)], "{name}");
    }
    assert!(converter!["diff", before, after, "-o", after].failure(2).contains("would replace an input"));
    assert!(converter!["diff", before, after, "-o", "diff.png"].failure(2).contains(".svg"));
}

#[test]
fn a_differential_flame_graph_is_red_for_growth_and_blue_for_loss() {
    let (folder, [before, after]) = captures();
    let output = folder.path().join("diff.svg");
    converter!["diff", before, after, "-o", output].success();
    let svg = std::fs::read_to_string(output).unwrap();
    let redness = |title: &str| {
        let (_, rest) = svg.split_once(&format!("<title>{title}")).unwrap_or_else(|| panic!("no {title}"));
        let (rgb, _) = rest.split_once("rgb(").unwrap().1.split_once(')').unwrap();
        let rgb: Vec<i32> = rgb.split(',').map(|part| part.parse().unwrap()).collect();
        (rgb[0] - rgb[2]).signum()
    };
    let titles =
        ["slow (2,500 samples", "fast (1,000 samples", "=same() (900 samples", "main (4,400 samples"];
    assert_eq!(titles.map(redness), [1, -1, 0, -1]);
}

#[test]
fn formats_that_sum_their_samples_still_count_each() {
    let (folder, [folded, _]) = captures();
    let samples = |path: &PathBuf| converter!["report", path, "--json"].json()["summary"]["samples"].clone();
    assert_eq!(samples(&folded), 4000);

    // The periods vary, so the pprof file states none.
    let [few, many] = [200, 600].map(|count| {
        let event =
            |at| format!("app 1/1 1.{at:06}: {} cpu-clock: \n\t10 f{} (/m)\n\n", 1_000_000 + at, at % 2);
        let [text, pprof] = ["txt", "pb.gz"].map(|suffix| folder.path().join(format!("{count}.{suffix}")));
        std::fs::write(&text, (0..count).map(event).collect::<String>()).unwrap();
        converter!["convert", text, "-o", pprof].success();
        pprof
    });
    let change = converter!["diff", few, many, "--json"].json();
    assert_eq!([&change["baseline"]["samples"], &change["summary"]["samples"]], [200, 600]);
    assert_eq!(change["total_within_error"], false);

    for (name, flags) in [
        ("a.pb.gz", "--fold="),
        ("a.perfView.xml", "--fold="),
        ("a.speedscope.json", "--fold="),
        ("a.trace.zip", "--fold="),
        ("b.trace.zip", "--group=modules"),
    ] {
        let merged = folder.path().join(name);
        converter!["convert", few, many, "-o", merged, flags].success();
        assert_eq!(samples(&merged), 800, "{name}");
    }
}
