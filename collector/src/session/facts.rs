//! What an archive says of the machine and the settings that made it.

use std::fs::File;
use std::io::BufReader;

use perfbridge_replay::{Architecture, Settings};
use perfbridge_trace::{Capture, Quality};

use crate::cli::Size;
use crate::machine::proc;
use crate::sampling::Plan;

pub(super) fn capture() -> Capture {
    Capture {
        recorder: concat!("perfbridge collector ", env!("CARGO_PKG_VERSION")).to_owned(),
        host: host(),
        system: proc::sysctl("kernel/osrelease").map(|release| format!("Linux {release}")),
        architecture: Some(std::env::consts::ARCH.to_owned()),
        cpu_count: proc::online_cpus().len().try_into().ok(),
        ..Capture::default()
    }
}

/// A container's own host name says nothing of the machine, so the collector can be told it.
fn host() -> Option<String> {
    let told = std::env::var("PERFBRIDGE_HOST").ok().filter(|name| !name.is_empty());
    told.or_else(|| proc::sysctl("kernel/hostname"))
}

pub(super) fn replay_settings() -> Settings {
    let kallsyms = File::open("/proc/kallsyms").map(BufReader::new);
    Settings {
        architecture: Architecture::NATIVE,
        origin: 0,
        kernel_text: kallsyms.ok().and_then(perfbridge_symbolizer::kernel_text_address),
        max_chain: max_chain(),
    }
}

fn max_chain() -> usize {
    proc::sysctl("kernel/perf_event_max_stack").and_then(|frames| frames.parse().ok()).unwrap_or(127)
}

/// Modules stay open until the end, so a capture that ran out of descriptors is still short of them then.
pub(super) fn descriptor_note() -> Option<String> {
    const SPARE: usize = 12;
    let spare: Result<Vec<_>, _> = (0..SPARE).map(|_| File::open("/")).collect();
    spare.is_err_and(|error| error.raw_os_error() == Some(libc::EMFILE)).then(|| {
        "The collector ran short of file descriptors, so some frames may lack names. Raise `ulimit -n`."
            .to_owned()
    })
}

/// The cures for stacks that fell short.
pub(super) fn quality_notes(quality: Quality, plan: Plan) -> Vec<String> {
    let copy = match plan.stack_size {
        0 => "Use --unwind full".to_owned(),
        size => format!("Raise --stack-size (now {}, at most 63K)", Size(size.into())),
    };
    let notes = [
        (quality.truncated_stacks > 0).then(|| {
            format!(
                "Stacks too deep to follow are filed under BROKEN. {copy}, or raise kernel.perf_event_max_stack (now {}).",
                max_chain()
            )
        }),
        (quality.degraded_samples > 0).then(|| {
            format!(
                "{} stacks were walked by frame pointers alone, which may skip callers: the collector could not keep \
                 up, or a runtime was slow to report its methods. Give it more CPU, or lower --frequency or \
                 --stack-size.",
                quality.degraded_samples
            )
        }),
        (quality.throttled > 0).then(|| {
            "The kernel paused sampling, so totals are too low. Lower --frequency below kernel.perf_event_max_sample_rate."
                .to_owned()
        }),
        (quality.foreign_samples > 0).then(|| {
            format!("{} samples fell outside the collector's pid namespace, and were not stored.", quality.foreign_samples)
        }),
    ];
    notes.into_iter().flatten().collect()
}
