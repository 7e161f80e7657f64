//! What goes in comes out.

use std::io::{self, Cursor};

use perfbridge_archive::{Error, SampleWriter, Streamed, read, write, write_streamed};
use perfbridge_trace::{Attachment, NamedStacks, NamingOptions, Stacks, Trace};

use crate::traces::{bursts, empty, stored};

#[test]
fn a_trace_comes_back_whole() {
    let mut trace = bursts();
    trace.views[0].samples[3].weight = -5;
    trace.views[0].samples[4].cpu = None;
    trace.views[0].samples[5].stack = None;
    for (name, bytes) in [("../a b.nettrace", b"one"), ("../a b.nettrace", b"two")] {
        let attachment =
            Attachment { name: name.into(), process: None, clock_origin: None, bytes: bytes.into() };
        trace.attachments.push(attachment);
    }
    assert_eq!(read(Cursor::new(stored(&trace).0)).unwrap(), trace);
    assert_eq!(read(Cursor::new(stored(&empty()).0)).unwrap(), empty());
}

#[test]
fn batches_are_joined_and_put_in_time_order() {
    let whole = bursts();
    let mut samples = SampleWriter::new(Cursor::new(Vec::new()));
    for part in whole.views[0].samples.chunks(7).rev() {
        let (mut stacks, mut view) = (Stacks::default(), whole.views[0].clone());
        view.samples = part.to_vec();
        for sample in &mut view.samples {
            let frames: Vec<_> = whole.stacks.walk(sample.stack).collect();
            sample.stack = stacks.extend(None, frames.into_iter().rev());
        }
        samples.write_batch(&stacks, &[view]).unwrap();
    }
    let mut out = Cursor::new(Vec::new());
    let streamed = Streamed { tables: &whole, samples: samples.finish().unwrap(), attachments: Vec::new() };
    write_streamed(&mut out, "test", streamed).unwrap();

    let spelled = |trace: &Trace| {
        let named = NamedStacks::new(trace, &trace.views[0], NamingOptions::default());
        let line = |stack| named.lines(stack).collect::<Vec<_>>().join("<");
        named.samples.iter().map(|sample| (sample.time, line(sample.stack))).collect::<Vec<_>>()
    };
    let joined = read(out).unwrap();
    assert_eq!(spelled(&joined), spelled(&whole));
    assert_eq!(joined.stacks.len(), whole.stacks.len());
}

#[test]
fn a_full_disk_is_an_io_error() {
    let mut disk = [0; 900];
    let Err(Error::Io(error)) = write(Cursor::new(&mut disk[..]), "test", &bursts()) else { panic!() };
    assert_eq!(error.kind(), io::ErrorKind::WriteZero);
}
