//! ELF symbols and DWARF, against binutils.

use std::path::Path;
use std::sync::Arc;

use perfbridge_symbolizer::{Detail, Effort, LocalFiles, MappedFile, Wanted, symbolize_with};
use perfbridge_testkit::native::{self, function, shell};
use perfbridge_testkit::{dotnet, program, require};
use perfbridge_trace::{Checksum, Frame, Module, ModuleKind, Trace};

use crate::support::{
    Offer, chains, hex, hex_list, module_of, parse_addr2line, scratch, shown, symbolized, why_missing,
};

const FUNCTIONS: [&str; 3] = ["shop::audit", "shop::Orders<int>::total", "checkout"];
const NAMED: [&str; 3] =
    ["liborders.so!shop::audit", "liborders.so!shop::Orders<int>::total", "liborders.so!checkout"];
const ONLY_EXPORTS: [&str; 3] = ["liborders.so!?", "liborders.so!?", "liborders.so!checkout"];

fn starts(library: &Path) -> Vec<u64> {
    FUNCTIONS.iter().map(|name| function(library, name).start).collect()
}

fn names(library: &Path, addresses: &[u64]) -> Vec<String> {
    shown(&symbolized(&module_of(library), addresses, &LocalFiles, Detail::Names))
}

#[test]
fn inline_frames_and_lines_equal_those_of_addr2line() {
    require!(program("llvm-addr2line"));
    // GNU's reader does not follow clang's DWARF 5 ranges.
    for (compiler, reader) in [
        ("g++", "addr2line"),
        ("g++ -gdwarf-4 -gz=zlib-gnu", "addr2line"),
        ("g++ -Wl,--compress-debug-sections=zstd", "addr2line"),
        ("clang++ -gz=zlib", "llvm-addr2line"),
        ("clang++ --target=aarch64-linux-gnu -fuse-ld=lld", "llvm-addr2line"),
        ("clang++ --target=i686-linux-gnu -fuse-ld=lld", "llvm-addr2line"),
    ] {
        let folder = scratch();
        let library = require!(native::elf(folder.path(), compiler));
        let addresses: Vec<_> = FUNCTIONS.iter().flat_map(|name| function(&library, name)).collect();
        let theirs =
            shell(folder.path(), &format!("{reader} -afiC -e liborders.so {}", hex_list(&addresses)));
        let trace = symbolized(&module_of(&library), &addresses, &LocalFiles, Detail::Inlines);
        assert_eq!(chains(&trace), parse_addr2line(&theirs), "{compiler}");
        let deepest = "liborders.so!shop::audit;liborders.so!shop::charge;liborders.so!shop::tax";
        assert!(shown(&trace).iter().any(|name| name == deepest), "{compiler}");
    }
}

/// Only the units that an address needs are read, so each function is asked about on its own.
#[test]
fn one_unit_among_several_gives_the_frames_of_addr2line() {
    require!(program("g++").and(program("clang++")).and(program("llvm-addr2line")).and(program("dwz")));
    for (flags, afterwards) in [
        ("", ""),
        ("-gdwarf-4 -gz=zlib", ""),
        ("-gdwarf64", "objcopy --compress-debug-sections=zstd liborders.so"),
        // These two put the names of inlined functions in other units than their code.
        ("-flto -flto-partition=max -gz=zlib", ""),
        ("", "dwz liborders.so"),
    ] {
        let folder = scratch();
        let library = require!(native::elf(folder.path(), "g++"));
        let parts = ["first", "unlisted", "third", "last"];
        for part in parts {
            let source = format!(
                "extern volatile int sink;
                 inline __attribute__((always_inline)) void tax(int price) {{ sink = price * 19; }}
                 extern \"C\" void {part}(int price) {{ sink = sizeof(\"{part}\"); tax(price); }}"
            );
            std::fs::write(folder.path().join(format!("{part}.cpp")), source).unwrap();
        }
        // Clang lists no unit in `.debug_aranges`.
        let build = format!(
            "clang++ -O1 -gdwarf-4 -fPIC -c unlisted.cpp
             g++ -O1 -g -shared -fPIC -nostdlib {flags} first.cpp unlisted.o third.cpp last.cpp -o liborders.so
             cp liborders.so plain.so; {afterwards}"
        );
        shell(folder.path(), &build);
        for part in parts {
            let addresses = Vec::from_iter(function(&library, part));
            let theirs =
                shell(folder.path(), &format!("llvm-addr2line -afiC -e plain.so {}", hex_list(&addresses)));
            let trace = symbolized(&module_of(&library), &addresses, &LocalFiles, Detail::Inlines);
            assert_eq!(chains(&trace), parse_addr2line(&theirs), "{part}: {flags} {afterwards}");
            assert!(shown(&trace).contains(&format!("liborders.so!{part};liborders.so!tax")), "{flags}");
        }
    }
}

/// With LLVM's link-time optimization the name stays in its own unit, which has code, though none that is asked about.
#[test]
fn a_function_that_is_inlined_from_another_unit_keeps_its_name() {
    require!(program("clang").and(program("ld.lld")));
    let folder = scratch();
    shell(
        folder.path(),
        "echo 'volatile int sink; void tax(int price) { sink = price * 19; }' > tax.c
         echo 'void tax(int price); void checkout(int price) { tax(price); }' > checkout.c
         clang -O2 -g -gz=zlib -flto -fuse-ld=lld -shared -fPIC -fvisibility=protected -nostdlib \\
             -Wl,-mllvm,-generate-arange-section tax.c checkout.c -o libshop.so",
    );
    let library = folder.path().join("libshop.so");
    let start = function(&library, "checkout").start;
    let trace = symbolized(&module_of(&library), &[start], &LocalFiles, Detail::Inlines);
    assert_eq!(shown(&trace), ["libshop.so!checkout;libshop.so!tax"]);
}

#[test]
fn dwarf_5_gives_the_checksum_of_the_source() {
    let folder = scratch();
    let library = require!(native::elf(folder.path(), "clang++ -gdwarf-5"));
    let trace = symbolized(&module_of(&library), &starts(&library), &LocalFiles, Detail::Inlines);
    let sum = shell(folder.path(), "md5sum orders.cpp")[..32].parse().unwrap();
    assert_eq!(trace.source_files.rows()[0].checksum, Some(Checksum::Md5(sum)));
}

#[test]
fn dwarf_past_the_budget_is_left_for_a_later_run() {
    let folder = scratch();
    let library = require!(native::elf(folder.path(), "g++"));
    let mut trace = Trace::default();
    let module = trace.modules.push(module_of(&library));
    trace.frames.intern(Frame::Address { module, address: starts(&library)[2] });
    symbolize_with(&mut trace, &LocalFiles, Effort { max_dwarf_size: 100, ..Effort::frugal(Detail::Lines) });
    assert_eq!((shown(&trace), trace.source_files.len()), (vec![NAMED[2].into()], 0));
    symbolize_with(&mut trace, &LocalFiles, Effort::thorough(Detail::Lines));
    assert_eq!((shown(&trace), trace.source_files.len()), (vec![NAMED[2].into()], 1));
}

#[test]
fn a_stripped_library_names_only_what_lies_in_an_export() {
    let folder = scratch();
    let library = require!(native::elf(folder.path(), "g++"));
    let (mut addresses, last) = (starts(&library), function(&library, "twice"));
    shell(folder.path(), "strip liborders.so");
    assert_eq!(names(&library, &addresses), ONLY_EXPORTS);
    addresses = vec![last.end - 1, last.end + 0x1000, 0, u64::MAX];
    assert_eq!(
        names(&library, &addresses),
        ["liborders.so!twice", "liborders.so!?", "liborders.so!?", "liborders.so!?"]
    );
}

#[test]
fn a_debug_file_is_found_by_its_link_and_checked_by_build_id_or_checksum() {
    for compiler in ["g++", "g++ -Wl,--build-id=none"] {
        let folder = scratch();
        let library = require!(native::elf(folder.path(), compiler));
        let addresses = starts(&library);
        shell(
            folder.path(),
            "mkdir .debug; objcopy --only-keep-debug liborders.so .debug/o.sym; strip liborders.so; objcopy --add-gnu-debuglink=.debug/o.sym liborders.so",
        );
        assert_eq!(names(&library, &addresses), NAMED, "{compiler}");

        require!(native::elf(&folder.path().join("other"), &format!("{compiler} -O2")));
        shell(folder.path(), "objcopy --only-keep-debug other/liborders.so .debug/o.sym");
        assert_eq!(names(&library, &addresses), ONLY_EXPORTS, "{compiler}");
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_even_without_the_library() {
    let folder = scratch();
    let library = require!(native::elf(folder.path(), "g++"));
    let (module, addresses) = (module_of(&library), starts(&library));
    let id = shell(
        folder.path(),
        "objcopy --only-keep-debug liborders.so debug; readelf -n liborders.so | sed -n 's/.*Build ID: //p'",
    );
    let place = format!("/usr/lib/debug/.build-id/{}/{}.debug", &id[..2], id[2..].trim());
    let finder = Offer(|wanted: &Wanted| {
        (wanted.paths(&module)[0] == place).then(|| std::fs::read(folder.path().join("debug")).unwrap())
    });
    assert_eq!(shown(&symbolized(&module, &addresses, &finder, Detail::Names)), NAMED);
}

#[test]
fn a_file_of_another_build_gives_no_name() {
    let folder = scratch();
    let library = require!(native::elf(folder.path(), "g++"));
    let (module, addresses) = (module_of(&library), starts(&library));
    require!(native::elf(folder.path(), "g++ -O2"));
    let trace = symbolized(&module, &addresses, &LocalFiles, Detail::Lines);
    assert_eq!(shown(&trace), ["liborders.so!?"; 3]);
    assert!(why_missing(&trace).ends_with("liborders.so: it belongs to another build"));
}

#[test]
fn dwarf_that_dwz_has_shared_gives_the_same_frames() {
    require!(program("dwz"));
    let folder = scratch();
    let library = require!(native::elf(folder.path(), "g++"));
    let addresses: Vec<_> = function(&library, "audit").collect();
    let frames = || chains(&symbolized(&module_of(&library), &addresses, &LocalFiles, Detail::Inlines));
    let before = frames();
    shell(
        folder.path(),
        "cp liborders.so twin.so; dwz -m shared.debug liborders.so twin.so; readelf -S liborders.so | grep debugaltlink",
    );
    assert_eq!(frames(), before);
}

/// The recipe of GDB's manual.
#[test]
fn mini_debug_info_adds_the_local_functions() {
    require!(program("xz"));
    let folder = scratch();
    let library = require!(native::elf(folder.path(), "g++"));
    let addresses = starts(&library);
    shell(
        folder.path(),
        "nm liborders.so | awk '$2 == \"t\" { print $3 }' > keep
         objcopy --only-keep-debug liborders.so debug
         objcopy -S --keep-symbols=keep debug mini
         xz mini
         strip liborders.so
         objcopy --add-section .gnu_debugdata=mini.xz liborders.so",
    );
    assert_eq!(names(&library, &addresses), NAMED);
}

#[test]
fn plt_entries_are_named_as_objdump_names_them() {
    require!(program("llvm-objdump"));
    for compiler in
        ["g++", "g++ -fcf-protection -Wl,-z,ibtplt", "clang++ --target=aarch64-linux-gnu -fuse-ld=lld"]
    {
        let folder = scratch();
        let library = require!(native::elf(folder.path(), compiler));
        let dump = if compiler.starts_with("g++") { "objdump" } else { "llvm-objdump" };
        let entry = shell(folder.path(), &format!("{dump} -d liborders.so | grep '<checkout@plt>:'"));
        assert_eq!(names(&library, &[hex(&entry[..16]) + 4]), ["liborders.so!checkout@plt"], "{compiler}");
    }
}

/// The layout that ILCompiler writes: methods in `__managedcode`, with or without sizes, and symbols in `APP.dbg`.
#[test]
fn native_aot_methods_are_named_from_the_dbg_file() {
    require!(program("gcc"));
    let folder = scratch();
    let assembly = r#"
        .section __managedcode, "ax"
        Shop_Shop_Orders__Total: .fill 32, 1, 0x90
        S_P_CoreLib_System_String__Concat_5: .fill 16, 1, 0x90
        .type Shop_Program__Main, @function
        Shop_Program__Main: .fill 16, 1, 0x90
        .size Shop_Program__Main, 8
        .globl Shop_Shop_Orders__Total, S_P_CoreLib_System_String__Concat_5
    "#;
    std::fs::write(folder.path().join("app.s"), assembly).unwrap();
    let start = shell(
        folder.path(),
        "gcc -nostdlib -static -Wl,--build-id,-e0 app.s -o Shop; nm Shop | grep Total
         objcopy --only-keep-debug Shop Shop.dbg; strip Shop; objcopy --add-gnu-debuglink=Shop.dbg Shop",
    );
    let addresses = [31, 32, 47, 55, 56].map(|offset| hex(&start[..16]) + offset);
    let concat = "Shop!S_P_CoreLib_System_String__Concat_5";
    assert_eq!(
        names(&folder.path().join("Shop"), &addresses),
        ["Shop!Shop_Shop_Orders__Total", concat, concat, "Shop!Shop_Program__Main", "Shop!?"]
    );
}

#[test]
fn the_vdso_is_named_from_its_bytes_in_memory() {
    use std::os::unix::fs::FileExt;
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.ends_with("[vdso]")).unwrap();
    let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
    let mut image = vec![0; (hex(end) - hex(start)) as usize];
    std::fs::File::open("/proc/self/mem").unwrap().read_exact_at(&mut image, hex(start)).unwrap();

    let folder = scratch();
    std::fs::write(folder.path().join("vdso"), &image).unwrap();
    let address = hex(&shell(folder.path(), "nm -D vdso | grep _clock_gettime")[..16]);
    let module =
        MappedFile::open(Arc::new(image.clone()), "[vdso]").unwrap().image(0).unwrap().module.clone();
    let finder = Offer(|wanted: &Wanted| (*wanted == Wanted::Binary).then(|| image.clone()));
    assert!(shown(&symbolized(&module, &[address], &finder, Detail::Lines))[0].ends_with("clock_gettime"));
}

#[test]
fn the_runtimes_files_tell_their_version_and_commit() {
    let framework = require!(dotnet::framework(8));
    let stated = std::fs::read_to_string(framework.join(".version")).unwrap();
    let (commit, version) =
        stated.trim().split_once('\n').map(|(commit, version)| (commit.trim(), version)).unwrap();
    let library = module_of(&framework.join("System.Linq.dll"));
    assert_eq!((library.commit.as_deref(), library.version.as_deref()), (Some(commit), Some(version)));
    let runtime = symbolized(&module_of(&framework.join("libcoreclr.so")), &[0], &LocalFiles, Detail::Names);
    assert_eq!(runtime.modules.rows()[0].commit.as_deref(), Some(commit));
}

/// `!/` is also what parts a bundle's path from a member's name.
#[test]
fn files_are_found_in_a_folder_whose_name_ends_in_an_exclamation_mark() {
    let folder = scratch();
    let library = require!(native::elf(&folder.path().join("Yes!"), "g++"));
    assert_eq!(names(&library, &starts(&library)), NAMED);
    let assembly = Module::new(ModuleKind::Managed, "/srv/Yes!/Shop.dll");
    assert_eq!(Wanted::Binary.paths(&assembly), ["/srv/Yes", "/srv/Yes!/Shop.dll"]);
}
