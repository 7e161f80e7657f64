//! Writes one sampled profile for each thread, in time order.

use std::io::{self, Write};

use perfbridge_trace::{NamedStacks, Unit};
use serde_json::json;

use super::EXPORTER;
use crate::Profile;
use crate::write::timeline::{self, Track};
use crate::write::totals::Used;
use crate::write::{Out, number};

/// `view`, `metric` and `summed` are our own keys, which speedscope ignores.
pub(crate) fn write(out: &mut Out<'_>, profile: Profile<'_>, _: &mut Vec<String>) -> io::Result<()> {
    let named = profile.stacks;
    let (used, tracks) = (Used::new(named), timeline::tracks(profile));
    let busiest = (0..tracks.len()).max_by_key(|&index| total(&tracks[index]));
    let frames: Vec<_> = used.texts(named).map(|name| json!({ "name": name })).collect();
    write!(
        out,
        "{{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\"exporter\":\"{EXPORTER}@{}\",\
         \"name\":{},\"view\":{},\"metric\":\"{}\",\"summed\":{},\"activeProfileIndex\":{},\n\"shared\":{},\n\"profiles\":[",
        env!("CARGO_PKG_VERSION"),
        json!(profile.name),
        json!(named.kind),
        named.unit.label(),
        json!(profile.summed()),
        busiest.unwrap_or(0),
        json!({ "frames": frames }),
    )?;
    for (index, track) in tracks.iter().enumerate() {
        let ids = [("pid", track.process.pid), ("tid", track.thread.tid)];
        let [pid, tid] = ids.map(|(label, id)| id.map(|id| format!(" ({label} {id})")).unwrap_or_default());
        let title =
            format!("{}{pid}: {}{tid}", timeline::process_title(profile.trace, track.process), track.name());
        write!(
            out,
            "{}\n{{\"type\":\"sampled\",\"name\":{},",
            if index == 0 { "" } else { "," },
            json!(title)
        )?;
        samples(out, named, &used, track)?;
        out.write_all(b"}")?;
    }
    out.write_all(b"]}\n")
}

fn total(track: &Track<'_>) -> i64 {
    track.samples.iter().fold(0, |total, sample| total.saturating_add(sample.weight))
}

fn samples(out: &mut Out<'_>, named: &NamedStacks, used: &Used, track: &Track<'_>) -> io::Result<()> {
    let unit = match named.unit {
        Unit::Nanoseconds => "milliseconds",
        Unit::Bytes => "bytes",
        Unit::Samples | Unit::Events | Unit::Millionths => "none",
    };
    write!(out, "\"unit\":\"{unit}\",\"startValue\":0,\"endValue\":")?;
    number::decimal(out, total(track), named.unit.scale())?;

    out.write_all(b",\"samples\":")?;
    let mut frames = Vec::new();
    list(out, &track.samples, |out, sample| {
        frames.clear();
        frames.extend(named.stacks.walk(sample.stack));
        list(out, frames.iter().rev(), |out, &name| number::integer(out, used.name(name)))
    })?;
    out.write_all(b",\"weights\":")?;
    list(out, &track.samples, |out, sample| number::decimal(out, sample.weight, named.unit.scale()))
}

fn list<W: Write, T>(
    out: &mut W,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write(out, item)?;
    }
    out.write_all(b"]")
}
