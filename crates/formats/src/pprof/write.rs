//! Writes pprof. Roots are frames like any other, so that `-focus` and `-hide` work on them.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use perfbridge_trace::terminal::printable;
use perfbridge_trace::{Unit, View};
use prost::Message;

use super::message::{self, Function, Line, Location, Mapping, Sample, ValueType};
use crate::Profile;
use crate::write::totals::{Totals, Used};
use crate::write::{Out, number};

const ONLY_MAPPING: u64 = 1;

pub(crate) fn write(out: &mut Out<'_>, profile: Profile<'_>, _: &mut Vec<String>) -> io::Result<()> {
    let Profile { trace, stacks: named, .. } = profile;
    let used = Used::new(named);
    let mut strings = vec![Vec::new()];
    // pprof prints names as they are.
    let mut string = |text: &str| {
        strings.push(printable(text).as_bytes().to_vec());
        strings.len() as i64 - 1
    };
    let unit = match named.unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Samples => "samples",
        Unit::Events => "count",
        Unit::Millionths => "millionths",
    };
    let counted = ValueType { name: string("samples"), unit: string("count") };
    let weighed = ValueType { name: string(named.kind.as_str()), unit: string(unit) };
    let function = |(id, text)| Function { id, name: string(text), system_name: 0 };
    let functions: Vec<_> = (1..).zip(used.texts(named)).map(function).collect();
    let location = |function: &Function| Location {
        id: function.id,
        mapping_id: ONLY_MAPPING,
        line: vec![Line { function_id: function.id }],
    };
    let captures = trace.captures.rows();
    let longest = || captures.iter().map(|capture| capture.duration).max().unwrap_or(0);
    let times = named.times.clone().unwrap_or_else(|| 0..longest());
    let started_at = captures.first().and_then(|capture| capture.started_at);
    let tables = message::Profile {
        sample_type: vec![counted, weighed],
        sample: Vec::new(),
        mapping: vec![Mapping { id: ONLY_MAPPING, filename: 0, has_functions: true }],
        location: functions.iter().map(location).collect(),
        function: functions,
        string_table: strings,
        time_nanos: started_at.map_or(0, |time| time.saturating_add_unsigned(times.start)),
        duration_nanos: number::signed(times.end.saturating_sub(times.start)),
        period_type: Some(weighed),
        period: trace.view(&named.kind).and_then(|view| view.period).map_or(0, number::signed),
        default_sample_type: weighed.name,
    };

    // Messages that follow each other merge, so the samples need not be in memory together.
    let mut out = io::BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::new(3)));
    out.write_all(&tables.encode_to_vec())?;
    let summed_period = trace.view(&named.kind).and_then(View::summed_period);
    let sizes = summed_period.map(|period| (Totals::of(named, i64::saturating_abs), period));
    for (stack, total) in Totals::new(named).iter() {
        let count = sizes
            .as_ref()
            .map_or(total.count, |(sizes, period)| (sizes.get(stack).weight as f64 / period).round() as i64);
        let location_id = named.stacks.walk(stack).map(|name| u64::from(used.name(name)) + 1).collect();
        let sample = vec![Sample { location_id, value: vec![count, total.weight] }];
        out.write_all(&message::Profile { sample, ..Default::default() }.encode_to_vec())?;
    }
    out.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
}
