//! The names and layouts of the runtime's common events, which a trace leaves out.
//!
//! Each layout is the newest. An older event simply ends sooner.

use crate::runtime::GC_REASONS;
use crate::{Field, FieldType, Provider};

/// Fields are `Name:type`, with types as in [`field_type`]. `clr` stands for `ClrInstanceID:u16`.
type Layout = &'static str;

const METHOD: Layout = "MethodID:x64 ModuleID:x64 MethodStartAddress:x64 MethodSize:u32 MethodToken:x32 \
    MethodFlags:x32 MethodNamespace:text MethodName:text MethodSignature:text clr ReJITID:u64";
const BARE_METHOD: Layout = "MethodID:x64 ModuleID:x64 MethodStartAddress:x64 MethodSize:u32 MethodToken:x32 \
    MethodFlags:x32 clr ReJITID:u64";
const IL_MAP: Layout = "MethodID:x64 ReJITID:u64 MethodExtent:u8 CountOfMapEntries:u16 ILOffsets:[i32] \
    NativeOffsets:[u32] clr ILVersionID:u64";
const MODULE: Layout = "ModuleID:x64 AssemblyID:x64 ModuleFlags:x32 Reserved1:u32 ModuleILPath:text \
    ModuleNativePath:text clr ManagedPdbSignature:guid ManagedPdbAge:u32 ManagedPdbBuildPath:text \
    NativePdbSignature:guid NativePdbAge:u32 NativePdbBuildPath:text NativeBuildId:text";
const DOMAIN_MODULE: Layout = "ModuleID:x64 AssemblyID:x64 AppDomainID:x64 ModuleFlags:x32 Reserved1:u32 \
    ModuleILPath:text ModuleNativePath:text clr";
const ASSEMBLY: Layout =
    "AssemblyID:x64 AppDomainID:x64 BindingID:x64 AssemblyFlags:x32 FullyQualifiedAssemblyName:text clr";
const DOMAIN: Layout = "AppDomainID:x64 AppDomainFlags:x32 AppDomainName:text AppDomainIndex:u32 clr";
const THREAD: Layout =
    "ManagedThreadID:x64 AppDomainID:x64 Flags:x32 ManagedThreadIndex:u32 OSThreadID:u32 clr";
const WORKERS: Layout = "ActiveWorkerThreadCount:u32 RetiredWorkerThreadCount:u32 clr";
const HANDLER: Layout = "EntryEIP:x64 MethodID:x64 MethodName:text clr";
const INFORMATION: Layout = "clr Sku:u16 BclMajorVersion:u16 BclMinorVersion:u16 BclBuildNumber:u16 \
    BclQfeNumber:u16 VMMajorVersion:u16 VMMinorVersion:u16 VMBuildNumber:u16 VMQfeNumber:u16 StartupFlags:x32 \
    StartupMode:u8 CommandLine:text ComObjectGuid:guid RuntimeDllPath:text";

#[rustfmt::skip]
const RUNTIME: &[(u32, &str, Layout)] = &[
    (1, "GCStart", "Count:u32 Depth:u32 Reason:gc-reason Type:gc-type clr ClientSequenceNumber:u64"),
    (2, "GCEnd", "Count:u32 Depth:u32 clr"),
    (3, "GCRestartEEEnd", "clr"),
    (4, "GCHeapStats", "GenerationSize0:u64 TotalPromotedSize0:u64 GenerationSize1:u64 TotalPromotedSize1:u64 \
        GenerationSize2:u64 TotalPromotedSize2:u64 GenerationSize3:u64 TotalPromotedSize3:u64 \
        FinalizationPromotedSize:u64 FinalizationPromotedCount:u64 PinnedObjectCount:u32 SinkBlockCount:u32 \
        GCHandleCount:u32 clr GenerationSize4:u64 TotalPromotedSize4:u64"),
    (5, "GCCreateSegment", "Address:x64 Size:u64 Type:u32 clr"),
    (6, "GCFreeSegment", "Address:x64 clr"),
    (7, "GCRestartEEBegin", "clr"),
    (8, "GCSuspendEEEnd", "clr"),
    (9, "GCSuspendEEBegin", "Reason:suspension Count:u32 clr"),
    (10, "GCAllocationTick", "AllocationAmount:u32 AllocationKind:heap clr AllocationAmount64:u64 TypeID:ptr \
        TypeName:text HeapIndex:u32 Address:ptr ObjectSize:u64"),
    (11, "GCCreateConcurrentThread", "clr"),
    (12, "GCTerminateConcurrentThread", "clr"),
    (13, "GCFinalizersEnd", "Count:u32 clr"),
    (14, "GCFinalizersBegin", "clr"),
    (15, "BulkType", "Count:u32 clr"),
    (16, "GCBulkRootEdge", "Index:u32 Count:u32 clr"),
    (18, "GCBulkNode", "Index:u32 Count:u32 clr"),
    (19, "GCBulkEdge", "Index:u32 Count:u32 clr"),
    (21, "GCBulkSurvivingObjectRanges", "Index:u32 Count:u32 clr"),
    (22, "GCBulkMovedObjectRanges", "Index:u32 Count:u32 clr"),
    (23, "GCGenerationRange", "Generation:u8 RangeStart:ptr RangeUsedLength:u64 RangeReservedLength:u64 clr"),
    (29, "FinalizeObject", "TypeID:ptr ObjectID:ptr clr"),
    (30, "SetGCHandle", "HandleID:ptr ObjectID:ptr Kind:u32 Generation:u32 AppDomainID:x64 clr"),
    (31, "DestroyGCHandle", "HandleID:ptr clr"),
    (33, "PinObjectAtGCTime", "HandleID:ptr ObjectID:ptr ObjectSize:u64 TypeName:text clr"),
    (35, "GCTriggered", "Reason:gc-reason clr"),
    (39, "GCDynamicEvent", "Name:text DataSize:u32 Data:[u8] clr"),
    (50, "ThreadPoolWorkerThreadStart", WORKERS),
    (51, "ThreadPoolWorkerThreadStop", WORKERS),
    (54, "ThreadPoolWorkerThreadAdjustmentSample", "Throughput:f64 clr"),
    (55, "ThreadPoolWorkerThreadAdjustmentAdjustment",
        "AverageThroughput:f64 NewWorkerThreadCount:u32 Reason:adjustment clr"),
    (57, "ThreadPoolWorkerThreadWait", WORKERS),
    (61, "ThreadPoolEnqueue", "WorkID:ptr clr"),
    (62, "ThreadPoolDequeue", "WorkID:ptr clr"),
    (70, "ThreadCreating", "ID:ptr clr"),
    (71, "ThreadRunning", "ID:ptr clr"),
    (80, "ExceptionThrown", "ExceptionType:text ExceptionMessage:text ExceptionEIP:ptr ExceptionHRESULT:x32 \
        ExceptionFlags:x16 clr"),
    (81, "ContentionStart", "ContentionFlags:u8 clr LockID:ptr AssociatedObjectID:ptr LockOwnerThreadID:u64"),
    (82, "ClrStackWalk", "clr Reserved1:u8 Reserved2:u8 FrameCount:u32 Stack:[ptr]"),
    (85, "ThreadCreated", THREAD),
    (86, "ThreadTerminated", "ManagedThreadID:x64 AppDomainID:x64 clr"),
    (88, "ILStubGenerated", "clr ModuleID:x64 StubMethodID:x64 StubFlags:x32 ManagedInteropMethodToken:x32 \
        ManagedInteropMethodNamespace:text ManagedInteropMethodName:text ManagedInteropMethodSignature:text \
        NativeMethodSignature:text StubMethodSignature:text StubMethodILCode:text"),
    (90, "ContentionLockCreated", "LockID:ptr AssociatedObjectID:ptr clr"),
    (91, "ContentionStop", "ContentionFlags:u8 clr DurationNs:f64"),
    (141, "MethodLoad", BARE_METHOD),
    (142, "MethodUnload", BARE_METHOD),
    (143, "MethodLoadVerbose", METHOD),
    (144, "MethodUnloadVerbose", METHOD),
    (145, "MethodJittingStarted", "MethodID:x64 ModuleID:x64 MethodToken:x32 MethodILSize:u32 \
        MethodNamespace:text MethodName:text MethodSignature:text clr"),
    (146, "MethodJitMemoryAllocatedForCode", "MethodID:x64 ModuleID:x64 JitHotCodeRequestSize:u64 \
        JitRODataRequestSize:u64 AllocatedSizeForJitCode:u64 JitAllocFlag:x32 clr"),
    (151, "DomainModuleLoad", DOMAIN_MODULE),
    (152, "ModuleLoad", MODULE),
    (153, "ModuleUnload", MODULE),
    (154, "AssemblyLoad", ASSEMBLY),
    (155, "AssemblyUnload", ASSEMBLY),
    (156, "AppDomainLoad", DOMAIN),
    (157, "AppDomainUnload", DOMAIN),
    (159, "R2RGetEntryPoint",
        "MethodID:x64 MethodNamespace:text MethodName:text MethodSignature:text EntryPoint:x64 clr"),
    (187, "RuntimeInformationStart", INFORMATION),
    (190, "MethodILToNativeMap", IL_MAP),
    (200, "IncreaseMemoryPressure", "BytesAllocated:u64 clr"),
    (201, "DecreaseMemoryPressure", "BytesFreed:u64 clr"),
    (202, "GCMarkWithType", "HeapNum:u32 clr Type:u32 Bytes:u64"),
    (203, "GCJoin", "Heap:u32 JoinTime:u32 JoinType:u32 clr JoinID:u32"),
    (204, "GCPerHeapHistory", "clr"),
    (205, "GCGlobalHeapHistory", "FinalYoungestDesired:u64 NumHeaps:i32 CondemnedGeneration:u32 \
        Gen0ReductionCount:u32 Reason:gc-reason GlobalMechanisms:x32 clr PauseMode:u32 MemoryPressure:u32 \
        CondemnReasons0:x32 CondemnReasons1:x32 Count:u32 Times:[u32]"),
    (250, "ExceptionCatchStart", HANDLER),
    (251, "ExceptionCatchStop", ""),
    (252, "ExceptionFinallyStart", HANDLER),
    (253, "ExceptionFinallyStop", ""),
    (254, "ExceptionFilterStart", HANDLER),
    (255, "ExceptionFilterStop", ""),
    (256, "ExceptionThrownStop", ""),
    (280, "TieredCompilationSettings", "clr Flags:x32"),
    (281, "TieredCompilationPause", "clr"),
    (282, "TieredCompilationResume", "clr NewMethodCount:u32"),
    (283, "TieredCompilationBackgroundJitStart", "clr PendingMethodCount:u32"),
    (284, "TieredCompilationBackgroundJitStop", "clr PendingMethodCount:u32 JittedMethodCount:u32"),
    (301, "WaitHandleWaitStart", "WaitSource:u8 AssociatedObjectID:ptr clr"),
    (302, "WaitHandleWaitStop", "clr"),
    (303, "AllocationSampled", "AllocationKind:heap clr TypeID:ptr TypeName:text Address:ptr ObjectSize:u64 \
        SampledByteOffset:u64"),
];

const RUNDOWN: &[(u32, &str, Layout)] = &[
    (141, "MethodDCStart", BARE_METHOD),
    (142, "MethodDCEnd", BARE_METHOD),
    (143, "MethodDCStartVerbose", METHOD),
    (144, "MethodDCEndVerbose", METHOD),
    (145, "DCStartComplete", "clr"),
    (146, "DCEndComplete", "clr"),
    (147, "DCStartInit", "clr"),
    (148, "DCEndInit", "clr"),
    (149, "MethodDCStartILToNativeMap", IL_MAP),
    (150, "MethodDCEndILToNativeMap", IL_MAP),
    (151, "DomainModuleDCStart", DOMAIN_MODULE),
    (152, "DomainModuleDCEnd", DOMAIN_MODULE),
    (153, "ModuleDCStart", MODULE),
    (154, "ModuleDCEnd", MODULE),
    (155, "AssemblyDCStart", ASSEMBLY),
    (156, "AssemblyDCEnd", ASSEMBLY),
    (157, "AppDomainDCStart", DOMAIN),
    (158, "AppDomainDCEnd", DOMAIN),
    (159, "ThreadDC", THREAD),
    (187, "RuntimeInformationDCStart", INFORMATION),
    (300, "ExecutionCheckpointDCEnd", "clr Name:text Timestamp:i64"),
];

/// The name and the fields of an event of the runtime.
pub(crate) fn describe(provider: &Provider, id: u32) -> Option<(String, Vec<Field>)> {
    let events = match provider {
        Provider::Runtime => RUNTIME,
        Provider::Rundown => RUNDOWN,
        Provider::SampleProfiler => &[(0, "ThreadSample", "Type:sample")],
        _ => return None,
    };
    let (_, name, layout) = events.iter().find(|event| event.0 == id)?;
    Some(((*name).to_owned(), Field::list(layout)?))
}

impl Field {
    /// Reads a layout such as `"ProcessID:u32 ImageBase:ptr FileName:text"`, for events that carry none.
    pub fn list(layout: &str) -> Option<Vec<Self>> {
        let field = |text: &str| {
            let (name, kind) = if text == "clr" { ("ClrInstanceID", "u16") } else { text.split_once(':')? };
            Some(Self { name: name.to_owned(), kind: field_type(kind)? })
        };
        layout.split_whitespace().map(field).collect()
    }
}

#[rustfmt::skip]
fn field_type(text: &str) -> Option<FieldType> {
    let size = || Some(text.get(1..)?.parse::<u8>().ok()? / 8);
    Some(match text {
        "text" => FieldType::Utf16,
        "ascii" => FieldType::CString,
        "guid" => FieldType::Guid,
        "user" => FieldType::User,
        "ptr..." => FieldType::RestArray(FieldType::Pointer.into()),
        "ptr" => FieldType::Pointer,
        "gc-reason" => FieldType::Choice(GC_REASONS),
        "gc-type" => FieldType::Choice(&["Blocking", "Background", "Foreground"]),
        "heap" => FieldType::Choice(&["Small", "Large", "Pinned"]),
        "sample" => FieldType::Choice(&["Error", "External", "Managed"]),
        "suspension" => FieldType::Choice(&[
            "Other", "GC", "AppDomainShutdown", "CodePitching", "Shutdown", "Debugger", "GCPrep", "DebuggerSweep",
        ]),
        "adjustment" => FieldType::Choice(&[
            "Warmup", "Initializing", "RandomMove", "ClimbingMove", "ChangePoint", "Stabilizing", "Starvation",
            "ThreadTimedOut", "CooperativeBlocking",
        ]),
        _ => match text.chars().next()? {
            'u' => FieldType::Unsigned(size()?),
            'i' => FieldType::Signed(size()?),
            'x' => FieldType::Hex(size()?),
            'f' => FieldType::Float(size()?),
            _ => FieldType::CountedArray(field_type(text.strip_prefix('[')?.strip_suffix(']')?)?.into()),
        },
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_layout_is_well_formed() {
        for (_, name, layout) in super::RUNTIME.iter().chain(super::RUNDOWN) {
            assert!(crate::Field::list(layout).is_some(), "{name}");
        }
    }
}
