//! The maps that name an image's code where the image itself is not to be had.

use perfbridge_symbolizer::{Detail, LocalFiles};
use perfbridge_testkit::{dotnet, require};

use crate::support::{module_of, scratch, shown, symbolized, why_missing};

#[test]
fn an_r2rmap_is_used_if_it_has_the_signature_that_the_image_records() {
    let dll = require!(dotnet::framework(10)).join("System.Linq.dll");
    let bytes = std::fs::read(&dll).unwrap();
    let record = bytes.windows(4).position(|magic| magic == b"R2RM").unwrap();
    let signature: String = bytes[record + 4..][..16].iter().map(|byte| format!("{byte:02X}")).collect();

    let (folder, mut module) = (scratch(), module_of(&dll));
    module.path = folder.path().join("System.Linq.dll").display().to_string();
    let symbolize = |signature: &str| {
        let method = "System.Int32 System.Linq.Enumerable::Sum(System.Int32[], System.String)";
        let map = format!(
            "FFFFFFFF 00 {signature}\nFFFFFFFE 00 1\nFFFFFFFD 00 2\nFFFFFFFC 00 3\nFFFFFFFB 00 1\n00011000 2A {method}\n"
        );
        std::fs::write(folder.path().join("System.Linq.ni.r2rmap"), map).unwrap();
        symbolized(&module, &[0x11029, 0x1102a, 0xffff_ffff], &LocalFiles, Detail::Lines)
    };
    assert_eq!(
        shown(&symbolize(&signature)),
        [
            "System.Linq!System.Linq.Enumerable.Sum(int32[],class System.String)",
            "System.Linq!?",
            "System.Linq!?"
        ]
    );
    let other = symbolize(&"0".repeat(32));
    assert_eq!(shown(&other), ["System.Linq!?"; 3]);
    assert!(why_missing(&other).ends_with("r2rmap: it belongs to another build"));
}

#[test]
fn an_older_map_is_known_by_the_mvid_in_its_name() {
    let (folder, mut module) =
        (scratch(), module_of(&require!(dotnet::framework(8)).join("System.Linq.dll")));
    module.path = folder.path().join("System.Linq.dll").display().to_string();
    let symbolize = |mvid: &str| {
        let map = "00011000 2a int32 [System.Linq] System.Linq.Enumerable::Sum(int32[],string)\n";
        std::fs::write(folder.path().join(format!("System.Linq.ni.{{{mvid}}}.map")), map).unwrap();
        shown(&symbolized(&module, &[0x11000], &LocalFiles, Detail::Names))
    };
    assert_eq!(symbolize("00000000-0000-0000-0000-000000000001"), ["System.Linq!?"]);
    assert_eq!(
        symbolize(&module.identity.mvid.unwrap().to_string()),
        ["System.Linq!System.Linq.Enumerable.Sum(int32[],class System.String)"]
    );
}
