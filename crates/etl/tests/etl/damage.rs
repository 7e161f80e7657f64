//! A damaged buffer costs that buffer.

use std::io::Cursor;

use perfbridge_etl::Capture;
use perfbridge_testkit::require;
use perfbridge_trace::ViewKind;

use crate::log::*;
use crate::shown::*;

/// 3,000 samples in the buffers from 1 on, of which the one at `2 * BUFFER_SIZE` holds nothing else.
fn plain() -> Vec<u8> {
    let mut log = Log::new().with_process();
    (1..=3000).for_each(|time| _ = log.at(time).sample_with_stack(TID, &[SHOP, NTDLL]));
    log.bytes()
}

#[test]
fn any_fault_in_a_plain_buffer_costs_only_that_one() {
    const SAMPLES_IN_A_BUFFER: usize = (BUFFER_SIZE - 72) / (48 + 64);
    let sound = plain();
    let second_record = 72 + usize::from(sound[2 * BUFFER_SIZE + 76]);
    let faults: [(usize, &[u8]); 6] = [
        (0, &[0; 72]),
        (0, &[0xff; 4]),
        (48, &[0xff; 4]),
        (second_record + 3, &[7]),
        (second_record + 4, &[0, 0]),
        (second_record + 16, &[0x7f; 8]),
    ];
    for (offset, fault) in faults {
        let mut bytes = sound.clone();
        bytes[2 * BUFFER_SIZE + offset..][..fault.len()].copy_from_slice(fault);
        let trace = read(open(&bytes));
        let lost = 3000 - trace.view(&ViewKind::Cpu).unwrap().samples.len();
        assert!(lost.abs_diff(SAMPLES_IN_A_BUFFER) <= 1, "{lost} for {offset}");
        assert!(
            notes(&trace).contains("A damaged buffer at byte 131072 of capture.etl"),
            "{}",
            notes(&trace)
        );
    }
}

#[test]
fn unused_buffers_at_the_end_are_no_damage() {
    let trace = read(open(&[plain(), vec![0; 3 * BUFFER_SIZE]].concat()));
    assert!(!notes(&trace).contains("buffer"), "{}", notes(&trace));
}

#[test]
fn the_chain_of_compressed_buffers_is_picked_up_again() {
    let sound = require!(log_in("msbuild.etl.zip"));
    let size_at = |offset: usize| u32::from_le_bytes(sound[offset..][..4].try_into().unwrap()) as usize;
    let starts: Vec<_> = std::iter::successors(Some(0), |&start| {
        Some(start + size_at(start)).filter(|&next| next < sound.len())
    })
    .collect();
    let (start, end) = (starts[3], starts[4]);
    let without_it = count_events(&mut open(&[&sound[..start], &sound[end..]].concat()));
    assert!(without_it < 5871);

    let (too_long, too_short) = (bytes![(end - start + 500) as u32], bytes![(end - start - 500) as u32]);
    for (offset, fault) in
        [(0, vec![0; 72]), (0, too_long), (0, too_short), ((end - start) / 2, vec![0xff; 300])]
    {
        let mut bytes = sound.clone();
        bytes[start + offset..][..fault.len()].copy_from_slice(&fault);
        let mut capture = open(&bytes);
        assert_eq!(count_events(&mut capture), without_it, "{offset} {fault:?}");
        let notes = notes(&read(capture));
        assert!(notes.contains(&format!("A damaged buffer at byte {start} ")), "{notes}");
    }

    let last = *starts.last().unwrap();
    for cut in [last, last + 10, last + 200, sound.len() - 1] {
        let mut capture = open(&sound[..cut]);
        assert_eq!(count_events(&mut capture), count_events(&mut open(&sound[..last])));
        assert!(notes(&read(capture)).contains("cut off"));
    }
}

#[test]
fn too_few_buffers_are_a_cut_only_in_a_stopped_sequential_log() {
    const HEADER: usize = 72 + 32;
    let is_cut = |missing: u32, (offset, edit): (usize, &[u8])| {
        let mut bytes = plain();
        let count = (bytes.len() / BUFFER_SIZE) as u32 + missing;
        bytes[HEADER + 36..][..4].copy_from_slice(&count.to_le_bytes());
        bytes[HEADER + offset..][..edit.len()].copy_from_slice(edit);
        notes(&read(open(&bytes))).contains("cut off")
    };
    let (sequential, circular, unstopped) = ((32, &[1u8][..]), (32, &[2u8][..]), (16, &[0u8; 8][..]));
    assert!(is_cut(1, sequential));
    assert!(!is_cut(0, sequential) && !is_cut(1, circular) && !is_cut(1, unstopped));
}

#[test]
fn a_log_without_its_header_is_refused() {
    let error = Capture::open(None, Cursor::new(&plain()[..200])).err().unwrap();
    assert_eq!(error.to_string(), "the ETL header of capture.etl is damaged or cut off; copy the file again");
}

#[test]
fn lost_events_are_counted() {
    let trace = read(open(&Log { lost_events: 12, ..Log::new() }.bytes()));
    assert_eq!(trace.captures.rows()[0].quality.lost_events, 12);
    assert!(notes(&trace).contains("Windows lost 12 events"));
}

#[test]
fn no_damage_causes_a_panic() {
    let mut seed = 0x2545_f491_4f6c_dd1d_u64;
    let mut random = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize
    };
    let self_describing =
        std::fs::read(require!(perfbridge_testkit::fixture("etl/SelfDescribingSingleEvent.etl")));
    for sound in [
        require!(log_in("gcevents.etl.zip")),
        self_describing.unwrap(),
        crate::thread_time::schedule().bytes(),
    ] {
        let used: Vec<_> = (0..sound.len()).filter(|&at| sound[at] != 0xff).collect();
        for _ in 0..200 {
            let mut damaged = sound.clone();
            (0..6)
                .for_each(|_| damaged[used[random() % used.len()]] = [0, 0xff, random() as u8][random() % 3]);
            if let Ok(mut capture) = Capture::open(None, Cursor::new(damaged)) {
                each_event(&mut capture, |event| drop(event.to_string()));
                read(capture);
            }
        }
    }
}
