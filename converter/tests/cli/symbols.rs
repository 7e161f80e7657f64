//! Symbols after the fact: folders, stores and servers.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use perfbridge_testkit::native::{self, function};
use perfbridge_testkit::{dotnet, program, require, root};
use serde_json::json;

use crate::server::{Reply, Server};
use crate::stripped::{Desk, module_at};

pub(crate) const NAMED: &str = "liborders.so!shop::audit";
pub(crate) const UNNAMED: &str = "liborders.so!?";

fn named() -> (String, String) {
    (NAMED.into(), String::new())
}

/// Asserts that there is no name and one line of explanation, and gives that.
#[track_caller]
fn explanation((leaves, messages): (String, String)) -> String {
    assert_eq!((&*leaves, messages.lines().count()), (UNNAMED, 1), "{messages}");
    assert!(messages.contains("no symbols were found for liborders.so"), "{messages}");
    messages
}

/// A server that has only the library's debug file, and gives it through `reply`.
fn serving(desk: &Desk, id: &str, reply: impl Fn(Vec<u8>, usize) -> Reply + Send + Sync + 'static) -> Server {
    let (key, file) = (
        format!("/_.debug/elf-buildid-sym-{id}/_.debug"),
        std::fs::read(desk.path("build/symbols")).unwrap(),
    );
    Server::start(
        move |path, earlier| if path == key { reply(file.clone(), earlier) } else { Reply::Status(404) },
    )
}

#[test]
fn a_folder_may_hold_the_file_in_any_usual_place() {
    let (desk, id) = require!(Desk::with_library());
    assert_eq!(desk.leaves(""), (UNNAMED.into(), String::new()));
    for (file, place) in [
        ("liborders.so", "liborders.so"),
        ("liborders.so", "app/liborders.so"),
        ("symbols", "deep/below/LibOrders.so.DBG"),
        ("symbols", &format!(".build-id/{}/{}.debug", &id[..2], &id[2..])),
        ("symbols", &format!("_.debug/ELF-BUILDID-SYM-{}/_.debug", id.to_uppercase())),
    ] {
        desk.shell(&format!("rm -rf folder; install -D build/{file} folder/{place}"));
        assert_eq!(desk.leaves("--symbol-path folder"), named(), "{place}");
    }
    assert_eq!(desk.leaves("_NT_SYMBOL_PATH=;SRV*folder"), named());
    assert!(desk.leaves("--symbol-path nowhere").1.contains("names nowhere, which does not exist"));
}

#[test]
fn a_name_alone_matches_nothing() {
    let (desk, _) = require!(Desk::with_library());
    let other = require!(native::elf(&desk.path("other"), "g++ -O2"));
    explanation(desk.leaves("--symbol-path other"));
    let info = desk.run("info in.trace.zip --modules --json --symbol-path other").json();
    assert_eq!(info["modules"][0]["missing"], "other/liborders.so: it belongs to another build");
    assert_eq!(desk.leaves("--symbol-path other;build"), named());

    let mut anonymous = module_at(&other, other.to_str().unwrap());
    anonymous.identity.build_id = None;
    desk.capture_one([(anonymous, function(&other, "audit").start)]);
    explanation(desk.leaves("--symbol-path other"));
}

#[test]
fn a_download_is_cached_and_its_names_stay_in_the_new_archive() {
    let (desk, id) = require!(Desk::with_library());
    let server = serving(&desk, &id, |file, _| Reply::File(file));
    let flag = format!("--symbol-path SRV*mine*{}", server.url.replace("//", "//user:secret@"));
    desk.run(&format!("convert in.trace.zip -o out.trace.zip {flag}")).success();
    let key = format!("_.debug/elf-buildid-sym-{id}/_.debug");
    assert_eq!(
        server.take_requests(),
        [format!("/liborders.so/elf-buildid-{id}/liborders.so"), format!("/{key}")]
    );
    assert_eq!(desk.shell("find mine -type f").trim(), format!("mine/{key}"));

    assert_eq!(desk.leaves(&flag), named());
    assert!(!server.take_requests().contains(&format!("/{key}")));

    desk.shell("rm -r mine build; mv out.trace.zip in.trace.zip");
    assert_eq!(desk.leaves(""), named());
    let module = &desk.run("info in.trace.zip --modules --json").json()["modules"][0];
    assert_eq!(
        [&module["build_id"], &module["symbols"]],
        [&json!(id), &json!(format!("{}/{key}", server.url))]
    );
}

#[test]
fn every_command_takes_the_flags() {
    let (desk, _) = require!(Desk::with_library());
    for command in
        ["report in.trace.zip", "diff in.trace.zip in.trace.zip --json", "source in.trace.zip audit"]
    {
        assert!(
            desk.run(&format!("{command} --symbol-path build")).success().stdout.contains(NAMED),
            "{command}"
        );
    }
}

#[test]
fn debuginfod_servers_are_asked_only_with_the_flag() {
    let (desk, id) = require!(Desk::with_library());
    desk.shell(&format!("install -D build/symbols served/buildid/{id}/debuginfo"));
    let server = Server::of_folder(&desk.path("served"));
    let variable = format!("DEBUGINFOD_URLS={}/", server.url);
    assert_eq!((desk.leaves(&variable).0, server.take_requests()), (UNNAMED.into(), vec![]));
    assert_eq!(desk.leaves(&format!("{variable} --debuginfod")), named());
    assert_eq!(desk.shell("find cache/symbols -type f").lines().count(), 1);
    assert!(desk.run("report in.trace.zip --debuginfod").failure(2).contains("set DEBUGINFOD_URLS"));
}

#[test]
fn passing_faults_are_retried_and_redirects_followed() {
    let (desk, id) = require!(Desk::with_library());
    let flaky = serving(&desk, &id, |file, earlier| match earlier {
        0 => Reply::Status(503),
        1 => Reply::CutOff(file),
        _ => Reply::File(file),
    });
    let front = Server::start(move |path, _| Reply::Redirect(format!("{}{path}", flaky.url)));
    assert_eq!(desk.leaves(&format!("--symbol-path {}", front.url)), named());
    desk.shell("cmp build/symbols cache/symbols/*/*/_.debug");
}

#[test]
fn what_is_wrong_or_partial_never_enters_the_cache() {
    let (desk, id) = require!(Desk::with_library());
    type Fault = fn(Vec<u8>, usize) -> Reply;
    let faults: [(Fault, _); 5] = [
        (|_, _| Reply::Status(404), "liborders.so; `converter info"),
        (|_, _| Reply::Status(403), "failed: HTTP status 403"),
        (|_, _| Reply::File(b"<html>Please log in</html>".into()), "liborders.so; `converter info"),
        (|file, _| Reply::CutOff(file), " failed: "),
        (|file, _| Reply::Stall(file), "failed: it was silent for 500ms"),
    ];
    for (fault, expected) in faults {
        let server = serving(&desk, &id, fault);
        let timeout = if expected.contains("silent") { "0.5" } else { "60" };
        let message =
            explanation(desk.leaves(&format!("--symbol-path {} --symbol-timeout {timeout}", server.url)));
        assert!(message.contains(expected), "{message}");
        assert_eq!(desk.shell("find cache -type f"), "");
    }
}

#[test]
fn a_server_that_is_down_is_given_up_and_the_next_one_asked() {
    let (desk, id) = require!(Desk::with_library());
    let (down, up) =
        (Server::start(|_, _| Reply::Status(502)), serving(&desk, &id, |file, _| Reply::File(file)));
    let (leaves, message) = desk.leaves(&format!("--symbol-path {};{}", down.url, up.url));
    assert_eq!((&*leaves, message), (NAMED, format!("warning: {} failed: HTTP status 502\n", down.url)));
    assert_eq!(down.take_requests().len(), 3);
}

#[test]
fn a_damaged_or_unwritable_cache_costs_only_a_download() {
    let (desk, id) = require!(Desk::with_library());
    let server = serving(&desk, &id, |file, _| Reply::File(file));
    desk.shell(&format!("install -D build/orders.cpp mine/_.debug/elf-buildid-sym-{id}/_.debug"));
    assert_eq!(desk.leaves(&format!("--symbol-path cache*mine;srv*{}", server.url)), named());
    desk.shell("cmp build/symbols mine/*/*/_.debug");
    let (leaves, message) =
        desk.leaves(&format!("--symbol-path {} --symbol-cache in.trace.zip/cache", server.url));
    assert!(leaves == NAMED && message.contains("writing to in.trace.zip/cache failed"), "{message}");
}

#[test]
fn downloads_go_through_the_proxy() {
    let (desk, id) = require!(Desk::with_library());
    let (origin, proxy) =
        (Server::start(|_, _| Reply::Status(404)), serving(&desk, &id, |file, _| Reply::File(file)));
    explanation(
        desk.leaves(&format!("http_proxy={} no_proxy=127.0.0.1 --symbol-path {}", proxy.url, origin.url)),
    );
    assert_eq!((origin.take_requests().len(), proxy.take_requests().len()), (2, 0));
    assert_eq!(desk.leaves(&format!("http_proxy={} --symbol-path {}", proxy.url, origin.url)), named());
    assert_eq!(origin.take_requests().len(), 0);
}

#[test]
fn modules_are_downloaded_in_parallel() {
    let desk = Desk::new();
    let library = require!(native::elf(&desk.path("build"), "g++"));
    let address = function(&library, "audit").start;
    desk.capture_one(["/a.so", "/b.so", "/c.so"].map(|path| (module_at(&library, path), address)));
    // Nobody is served before all three have asked.
    let (file, waiting) = (std::fs::read(&library).unwrap(), Arc::new((Mutex::new(0), Condvar::new())));
    let server = Server::start(move |_, _| {
        let mut count = waiting.0.lock().unwrap();
        *count += 1;
        waiting.1.notify_all();
        let (_count, wait) =
            waiting.1.wait_timeout_while(count, Duration::from_secs(15), |count| *count < 3).unwrap();
        if wait.timed_out() { Reply::Status(404) } else { Reply::File(file.clone()) }
    });
    let leaves = desk.leaves(&format!("--symbol-path {}", server.url)).0;
    assert_eq!(leaves, "a.so!shop::audit b.so!shop::audit c.so!shop::audit");
}

#[test]
fn a_windows_pdb_comes_from_a_server_with_inline_frames_and_lines() {
    let desk = Desk::new();
    let module = module_at(&require!(native::pe(&desk.path("build"), "x86_64")), r"C:\app\Orders.dll");
    let mut trace = perfbridge_trace::Trace::new(Default::default());
    let module = trace.modules.push(module);
    let frame =
        |address| (vec![trace.frames.intern(perfbridge_trace::Frame::Address { module, address })], 1);
    let stacks = (0x1000..0x1100).map(frame).collect();
    desk.capture(trace, stacks);
    // As symstore.exe lays it out.
    desk.shell(
        r"guid=$(llvm-pdbutil dump -summary build/Orders.pdb | sed -n 's/.*GUID: //p' | tr -d '{}-')
          install -D build/Orders.pdb served/Orders.pdb/${guid}1/Orders.pdb; rm build/Orders.*",
    );
    assert_eq!(desk.leaves("").0, "orders!?");

    let server = Server::of_folder(&desk.path("served"));
    let listing =
        desk.run(&format!("source in.trace.zip tax --json --symbol-path srv**{}", server.url)).json();
    assert_eq!(
        (&listing["method"], &listing["files"][0]["checksum"]),
        (&json!("orders!shop::tax"), &json!("matches"))
    );
    assert!(listing["lines"][0]["text"].as_str().unwrap().ends_with("// innermost line"));
}

#[test]
fn an_assembly_comes_from_a_server_and_info_tells_its_version() {
    let framework = require!(dotnet::framework(10));
    let (desk, dll) = (Desk::new(), framework.join("System.Linq.dll"));
    let bytes = std::fs::read(&dll).unwrap();
    let word = |at: usize| u32::from_le_bytes(bytes[at..][..4].try_into().unwrap());
    let (timestamp, size) = (word(word(0x3c) as usize + 8), word(word(0x3c) as usize + 80));
    desk.shell(&format!(
        "install -D '{}' served/system.linq.dll/{timestamp:08X}{size:x}/system.linq.dll",
        dll.display()
    ));
    let module =
        perfbridge_trace::Module { version: None, commit: None, ..module_at(&dll, "/gone/System.Linq.dll") };
    desk.capture_one((0..16).map(|step| (module.clone(), u64::from(size) * step / 16)));

    let server = Server::of_folder(&desk.path("served"));
    assert!(desk.leaves(&format!("--symbol-path {}", server.url)).0.contains("System.Linq!System.Linq."));
    let info =
        desk.run(&format!("info in.trace.zip --modules --symbol-path {}", server.url)).success().stdout;
    let stated = std::fs::read_to_string(framework.join(".version")).unwrap();
    assert!(stated.lines().all(|fact| info.contains(fact)) && info.contains("MVID"), "{info}");
}

#[test]
fn info_tells_what_a_capture_holds() {
    let (desk, _) = require!(Desk::with_library());
    let info = desk.run("info in.trace.zip --json").json();
    assert_eq!(
        [&info["views"][0]["total"], &info["processes"][0]["pid"], &info["modules"]],
        [&json!(1.0), &json!(7), &json!(null)]
    );
    let text = desk.run("info in.trace.zip").success().stdout;
    assert!(text.contains("cpu: 1 ms in 1 samples") && text.contains("1 have unnamed frames"), "{text}");
    assert!(
        desk.run("info in.trace.zip --modules")
            .success()
            .stdout
            .contains("no file with its build id was found")
    );
}

#[test]
fn perf_data_finds_a_program_that_has_moved() {
    require!(root().and(program("perf")).and(program("gcc")));
    let desk = Desk::new();
    desk.shell(
        "echo 'void spin() { for (volatile long i = 0; i < 1e8; i++); } int main() { spin(); }' > app.c
         gcc -Wl,--build-id app.c -o app
         perf record -q -e cpu-clock --no-buildid-cache -o perf.data ./app
         mkdir moved; mv app moved",
    );
    assert!(!desk.run("report perf.data").success().stdout.contains("app!spin"));
    assert!(desk.run("report perf.data --symbol-path moved").success().stdout.contains("app!spin"));
}
