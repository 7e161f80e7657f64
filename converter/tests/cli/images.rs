//! `--image`.

use perfbridge_testkit::{Missing, program, require};

use crate::stripped::Desk;
use crate::symbols::{NAMED, UNNAMED};

/// `layer N COMMAND` makes a layer of what the command leaves. The others pack the layers that they are given.
const TOOLS: &str = r#"
    layer() { rm -rf root; mkdir -p root/app; (cd root; eval "$2"); tar -C root -cf "$1" .; }
    docker_save() {
        rm -rf image; mkdir image; cp "$@" image
        printf '[{"Config": "c.json", "Layers": [%s]}]' "$(printf '"%s"\n' "$@" | paste -sd,)" > image/manifest.json
        tar -C image -cf image.tar .
    }
    blob() {
        sum=$(sha256sum < "$2" | cut -c-64); cp "$2" "image/blobs/sha256/$sum"
        printf '{"mediaType": "application/vnd.%s", "digest": "sha256:%s"}\n' "$1" "$sum"
    }
    oci() {
        rm -rf image; mkdir -p image/blobs/sha256; echo '{"imageLayoutVersion": "1.0.0"}' > image/oci-layout
        echo "{\"layers\": [$(for file; do blob oci.image.layer.v1.tar "$file"; done | paste -sd,)]}" > manifest
        echo "{\"layers\": [$(blob in-toto+json manifest)]}" > attestation
        echo "{\"manifests\": [$(blob manifest manifest), $(blob manifest attestation), {\"digest\": \"sha256:0\"}]}" > list
        echo "{\"manifests\": [$(blob index list)]}" > image/index.json
        tar -C image -cf image.tar .
    }
    layer base 'cp ../build/liborders.so app'
"#;

fn leaves(desk: &Desk, recipe: &str) -> String {
    desk.shell(&format!("{TOOLS}\n{recipe}"));
    desk.leaves("--image image.tar").0
}

#[test]
fn every_kind_of_tarball_is_read() {
    require!(program("zstd"));
    let (desk, _) = require!(Desk::with_library());
    for recipe in [
        "docker_save base",
        "docker_save base; gzip < image.tar > packed; mv packed image.tar",
        "gzip -kf base; layer top 'touch app/other'; oci base.gz top",
        r"(head -c 5000 base | zstd; printf '\x50\x2a\x4d\x18\2\0\0\0hi'; tail -c +5001 base | zstd) > frames; oci frames",
        "cp base image.tar",
    ] {
        assert_eq!(leaves(&desk, recipe), NAMED, "{recipe}");
    }
}

#[test]
fn upper_layers_hide_and_replace() {
    let (desk, _) = require!(Desk::with_library());
    for (top, expected) in [
        ("touch app/.wh.liborders.so", UNNAMED),
        ("rmdir app; touch .wh.app", UNNAMED),
        ("touch app/.wh..wh..opq", UNNAMED),
        ("echo text > app/liborders.so", UNNAMED),
        ("rmdir app; touch app", UNNAMED),
        ("touch app/.wh.liborders app/.wh.liborders.so.1 .wh.ap", NAMED),
        ("cp ../build/liborders.so app; touch app/.wh..wh..opq", NAMED),
    ] {
        assert_eq!(
            leaves(&desk, &format!("layer top '{top}'; gzip -f top; oci base top.gz")),
            expected,
            "{top}"
        );
    }
}

#[test]
fn links_are_followed_only_within_the_image() {
    let (desk, _) = require!(Desk::with_library());
    for (content, expected) in [
        (
            "mkdir v2; cp ../build/liborders.so v2/real; ln -s ../../../v2/real v2/liborders.so; rmdir app; ln -s /v2 app",
            NAMED,
        ),
        ("cp ../build/liborders.so a; ln a z; ln a app/liborders.so", NAMED),
        ("mkdir mounted; cp ../build/liborders.so mounted", NAMED),
        ("ln -s $PWD/../build/liborders.so app", UNNAMED),
        ("ln -s liborders.so app", UNNAMED),
    ] {
        assert_eq!(
            leaves(&desk, &format!("layer only '{content}'; docker_save only")),
            expected,
            "{content}"
        );
    }
}

#[test]
fn what_docker_saves_is_read() {
    let (desk, id) = require!(Desk::with_library());
    let has_engine = std::process::Command::new("docker")
        .arg("version")
        .output()
        .is_ok_and(|output| output.status.success());
    require!(has_engine.then_some(()).ok_or(Missing("no Docker engine answers".into())));
    let tag = format!("perfbridge-test-symbols:{id}");
    let recipe =
        format!("docker import base {tag}; trap 'docker rmi {tag}' EXIT; docker save {tag} -o image.tar");
    assert_eq!(leaves(&desk, &recipe), NAMED);
}

#[test]
fn a_bad_image_is_an_error_with_its_cause() {
    let (desk, _) = require!(Desk::with_library());
    for (recipe, cause) in [
        ("true", "No such file"),
        ("cp build/orders.cpp image.tar", "it is no tarball"),
        ("docker_save base; truncate -s 9000 image.tar", "it is cut off"),
        ("gzip < base | dd bs=1 count=900 of=cut; docker_save cut", "the layer cut: it is cut off"),
        (r"{ gzip < base | head -c -8; printf 12345678; } > wrong; docker_save wrong", "checksum"),
        ("docker_save base; tar --delete -f image.tar ./base", "the layer base: it is missing"),
    ] {
        desk.shell(&format!("{TOOLS}\nset +o pipefail; {recipe}"));
        let message = desk.run("convert in.trace.zip -o out.svg --image image.tar").failure(1);
        assert!(message.contains("image.tar") && message.contains(cause), "{message}");
        assert!(!desk.path("out.svg").exists());
    }
}
