//! perfcollect's groups of LTTng tracepoints, as EventPipe's keywords.

use std::collections::{BTreeMap, BTreeSet};

use perfbridge_clr::Topic;

use self::Wanted::{Private, Public, Topics};

/// What stands for a group. Topics give views and statistics; bare keywords give events alone.
#[derive(Clone, Copy)]
enum Wanted {
    Topics(&'static [Topic]),
    Public(u64),
    Private(u64),
}

/// Each group's name after its provider's, what stands for it, and how its tracepoints' names begin.
#[rustfmt::skip]
const PUBLIC_GROUPS: &[(&str, Wanted, &[&str])] = &[
    ("GCKeyword", Topics(&[Topic::Gc, Topic::Alloc]), &["GCAllocationTick", "GCJoin", "PinObject"]),
    ("GCHeapSurvivalAndMovementKeyword", Public(0x40_0000), &["GCBulkSurviving", "GCBulkMoved", "GCGenerationRange"]),
    ("GCHeapDumpKeyword", Public(0x10_0000), &["GCBulk"]),
    ("GCSampledObjectAllocationHighKeyword", Public(0x20_0000), &["GCSampledObjectAllocationHigh"]),
    ("GCSampledObjectAllocationLowKeyword", Public(0x200_0000), &["GCSampledObjectAllocationLow"]),
    ("GCKeyword_GCCollectOnly", Topics(&[Topic::Gc]), &["GC", "FinalizeObject", "IncreaseMemory", "DecreaseMemory"]),
    ("GCHandleKeyword", Public(0x2), &["SetGCHandle", "DestroyGCHandle"]),
    ("TypeKeyword", Public(0x8_0000), &["BulkType"]),
    ("ExceptionKeyword", Topics(&[Topic::Exceptions]), &["Exception"]),
    ("ContentionKeyword", Topics(&[Topic::Contention]), &["Contention"]),
    ("NoKeyword", Topics(&[Topic::Exceptions, Topic::Contention]), &[]),
    ("AppDomainResourceManagementKeyword", Public(0x800), &["AppDomainMem"]),
    ("AppDomainResourceManagementKeyword_ThreadingKeyword", Public(0x1_0800), &["ThreadCreated", "ThreadTerminated", "ThreadDomain"]),
    ("ThreadingKeyword", Public(0x1_0000), &["Thread", "WorkerThread", "IOThread"]),
    ("ThreadingKeyword_ThreadTransferKeyword", Public(0x8001_0000), &[]),
    ("JitTracingKeyword", Public(0x1000), &["MethodJitInlining", "MethodJitTailCall"]),
    ("JittedMethodILToNativeMapKeyword", Public(0x2_0000), &["MethodILToNativeMap"]),
    ("JitKeyword", Topics(&[Topic::Jit]), &["Method"]),
    ("JitKeyword_NGenKeyword", Topics(&[Topic::Jit]), &[]),
    ("CompilationKeyword", Public(0x10_0000_0000), &["TieredCompilation"]),
    ("LoaderKeyword", Public(0x8), &["Module", "DomainModule", "Assembly", "AppDomain"]),
    ("InteropKeyword", Public(0x2000), &["ILStub"]),
    ("SecurityKeyword", Public(0x400), &["StrongName", "Authenticode"]),
    ("StackKeyword", Public(0x4000_0000), &["CLRStackWalk"]),
    ("DebuggerKeyword", Public(0x1_0000_0000), &["Debug"]),
    ("CodeSymbolsKeyword", Public(0x4_0000_0000), &["CodeSymbols"]),
];

const PRIVATE_GROUPS: &[(&str, u64)] = &[
    ("GCPrivateKeyword", 0x1),
    ("GCPrivateKeyword_GCCollectOnly", 0x1),
    ("BindingKeyword", 0x2),
    ("PrivateFusionKeyword", 0x8),
    ("LoaderHeapPrivateKeyword", 0x10),
    ("DynamicTypeUsageKeyword", 0x20),
    ("SecurityPrivateKeyword", 0x400),
    ("InteropPrivateKeyword", 0x2000),
    ("GCHandlePrivateKeyword", 0x4000),
    ("MulticoreJitPrivateKeyword", 0x2_0000),
    ("PerfTrackPrivateKeyword", 0x2000_0000),
    ("StackKeyword", 0x4000_0000),
    ("StartupKeyword", 0x8000_0000),
    ("NoKeyword", 0),
];

const EVENT_SOURCES: &str = "EventPipe takes each EventSource by its name. Give --provider NAME";

#[derive(Default)]
pub(super) struct Events {
    topics: BTreeSet<Topic>,
    keywords: BTreeMap<&'static str, u64>,
    pub(super) warnings: Vec<String>,
}

impl Events {
    pub(super) fn add_preset(&mut self, option: &str) {
        let preset: &[Wanted] = match option {
            "-gccollectonly" => &[Topics(&[Topic::Gc, Topic::Exceptions])],
            "-gconly" => &[Topics(&[Topic::Gc, Topic::Alloc, Topic::Jit, Topic::Exceptions])],
            _ => &[Topics(&[Topic::Gc, Topic::Alloc]), Public(0x40_0000)],
        };
        preset.iter().for_each(|&wanted| self.add(wanted));
    }

    /// One item of `-events`.
    pub(super) fn add_group(&mut self, group: &str) {
        let name = group.to_ascii_lowercase();
        let name = if name == "threading" { "dotnetruntime_threadingkeyword" } else { &name };
        let wanted = match name.split_once('_') {
            Some(("dotnetruntime", name)) => {
                PUBLIC_GROUPS.iter().find(|group| group.0.eq_ignore_ascii_case(name)).map(|group| group.1)
            }
            Some(("dotnetruntimeprivate", name)) => PRIVATE_GROUPS
                .iter()
                .find(|group| group.0.eq_ignore_ascii_case(name))
                .map(|group| Private(group.1)),
            _ => None,
        };
        let reason = match (wanted, name) {
            (Some(wanted), _) => return self.add(wanted),
            (_, "eventsource") => EVENT_SOURCES,
            (_, "lttng_kernel_processlifetimekeyword") => {
                "there are no kernel tracepoints, but when processes start and end is always recorded"
            }
            _ => "perfcollect has no such group. See --runtime-events and --provider",
        };
        self.warnings.push(format!("-events {group} is not honoured: {reason}"));
    }

    /// One item of `-rawevents`, such as `DotNETRuntime:GCStart_V2`. The first group that fits has it.
    pub(super) fn add_tracepoint(&mut self, tracepoint: &str) {
        let event = tracepoint.strip_prefix("DotNETRuntime:").unwrap_or_default();
        let group =
            PUBLIC_GROUPS.iter().find(|(.., starts)| starts.iter().any(|start| event.starts_with(start)));
        let outcome = match group {
            Some(&(name, wanted, _)) => {
                self.add(wanted);
                format!("records its whole group, {name}, since EventPipe selects by keyword")
            }
            None if event == "EventSource" => format!("is not honoured: {EVENT_SOURCES}"),
            None => {
                "is not honoured: its keyword is not known. Give --provider NAME:KEYWORDS:LEVEL".to_owned()
            }
        };
        self.warnings.push(format!("-rawevents {tracepoint} {outcome}"));
    }

    fn add(&mut self, wanted: Wanted) {
        match wanted {
            Topics(topics) => self.topics.extend(topics),
            Public(bits) => *self.keywords.entry("Microsoft-Windows-DotNETRuntime").or_default() |= bits,
            Private(bits) => {
                *self.keywords.entry("Microsoft-Windows-DotNETRuntimePrivate").or_default() |= bits
            }
        }
    }

    /// LTTng has no levels, so each provider is verbose.
    pub(super) fn flags(&self) -> Vec<String> {
        let topics: Vec<_> = self.topics.iter().map(|topic| topic.as_str()).collect();
        let topics = (!topics.is_empty()).then(|| format!("--runtime-events={}", topics.join(",")));
        let providers =
            self.keywords.iter().map(|(provider, bits)| format!("--provider={provider}:{bits:x}:5"));
        topics.into_iter().chain(providers).collect()
    }
}
