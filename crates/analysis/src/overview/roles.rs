//! What one line of a stack is, judged by its module and, where it has one, its name.

use perfbridge_trace::{Frame, FrameId, Module, ModuleKind, Naming, Trace};

use crate::shaping::is_system;

/// What a frame is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The application's managed code, or any function that has no module.
    Own,
    /// The application's native code.
    OwnNative,
    /// `System.Private.CoreLib`, which the runtime itself calls to throw, and to compile a dynamic method.
    CoreLibrary,
    Library,
    Runtime,
    Gc,
    Jit,
    Exceptions,
    Native,
    Kernel,
    /// Code of no known module, or JIT code without a name.
    Unknown,
    /// A stub or a label, which is charged to its caller.
    Transparent,
}

/// The garbage collector also allocates, so only its functions' names or the runtime's events tell a collection.
const RUNTIME: &[&str] = &["coreclr", "clr", "mscorwks", "coreclrtraceptprovider", "clrgc", "clrgcexp"];
const COMPILER: &[&str] = &["clrjit", "mscorjit"];
const LIBRARY_EXTENSIONS: &[&str] = &["so", "dll", "dylib"];

/// Packages lie in the application's folder like its own assemblies. These are the most used.
const PACKAGES: &[&str] = &[
    "automapper",
    "autofac",
    "awssdk.",
    "azure.",
    "castle.",
    "confluent.",
    "dapper",
    "elastic.",
    "fluentvalidation",
    "fsharp.core",
    "google.",
    "grpc.",
    "masstransit",
    "mediatr",
    "messagepack",
    "microsoft.",
    "mongodb.",
    "mysql",
    "newtonsoft.",
    "nlog",
    "npgsql",
    "opentelemetry",
    "polly",
    "prometheus",
    "protobuf-net",
    "rabbitmq.",
    "serilog",
    "sixlabors.",
    "sqlitepclraw",
    "stackexchange.",
    "swashbuckle.",
    "yarp.",
];

/// Functions that run only to collect garbage. The collector's other functions also allocate.
const COLLECTING: &[&str] =
    &["::garbage_collect", "::GarbageCollect", "::gc_thread_function", "::bgc_thread_function"];
const MANAGED_COLLECTING: &[&str] = &["System.GC.Collect(", "System.GC._Collect(", "System.GC.<_Collect>"];

/// Functions that run only to throw an exception, or to find its handler.
const THROWING: &[&str] = &[
    "IL_Throw",
    "IL_Rethrow",
    "DispatchManagedException",
    "ProcessCLRException",
    "RaiseTheException",
    "__cxa_throw",
    "_Unwind_RaiseException",
];
const MANAGED_THROWING: &[&str] =
    &["System.Runtime.EH.", "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw"];

/// The kernel keeps 15 bytes of a thread's name.
pub(super) fn is_collector_thread(name: &str) -> bool {
    [".NET Server GC", ".NET BGC", ".NET Background GC", ".NET GC"]
        .iter()
        .any(|known| name.starts_with(known))
}

/// Whether a thread of this name recompiles hot methods in the background.
pub(crate) fn is_background_compiler(name: &str) -> bool {
    name.starts_with(".NET Tiered")
}

pub(super) fn is_pool_thread(name: &str) -> bool {
    name.starts_with(".NET TP Worker") || name.starts_with(".NET ThreadPool")
}

/// [`Role::Runtime`] or [`Role::Jit`], if `module` is one of the runtime's own libraries.
fn in_runtime(module: &Module) -> Option<Role> {
    let (stem, extension) = module.name.split_once('.').unwrap_or((&module.name, "so"));
    let is_among = |names: &[&str], name: &str| names.iter().any(|known| name.eq_ignore_ascii_case(known));
    match stem.strip_prefix("lib").unwrap_or(stem) {
        // An assembly may be called `Clr.Tools`, and another tool's text does not say that it is one.
        _ if module.kind == ModuleKind::Managed || !is_among(LIBRARY_EXTENSIONS, extension) => None,
        stem if is_among(RUNTIME, stem) => Some(Role::Runtime),
        stem if is_among(COMPILER, stem) => Some(Role::Jit),
        _ => None,
    }
}

/// Whether `module` is the runtime or its compiler.
pub(crate) fn is_runtime(module: &Module) -> bool {
    in_runtime(module).is_some()
}

/// The role of all code in `module`, whose functions may have roles of their own. `name` is the one that is shown.
pub(super) fn of_module(module: &Module, name: &str, is_managed: bool) -> Role {
    let name = name.to_lowercase();
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if let Some(role) = in_runtime(module) {
        return role;
    }
    match name.split('.').next().unwrap_or_default() {
        _ if module.kind == ModuleKind::Kernel || module.path.ends_with(".sys") => Role::Kernel,
        "kernel" | "vmlinux" | "ntoskrnl" | "hal" if !is_managed => Role::Kernel,
        _ if is_among(&["system.private.corelib", "mscorlib"]) => Role::CoreLibrary,
        _ if is_among(&["system.", "microsoft."]) || (is_managed && is_among(PACKAGES)) => Role::Library,
        _ if is_managed && (is_system(module) && name == module.name.to_lowercase()) => Role::Library,
        // Expression trees, which the framework compiles for routes, serializers and queries.
        _ if name.starts_with("anonymously hosted dynamicmethods") => Role::Library,
        _ if is_managed => Role::Own,
        _ if is_system(module) => Role::Native,
        _ => Role::OwnNative,
    }
}

/// Whether `frame` is .NET code. Another tool's text says so only by how it spells the function.
pub(super) fn is_managed(trace: &Trace, frame: FrameId, module: &Module) -> bool {
    let is_method = |text| {
        let function: &str = &trace.texts[text];
        !module.name.contains(".so")
            && !function.contains("::")
            && function.split_once('(').is_some_and(|(name, _)| name.contains('.'))
    };
    module.kind == ModuleKind::Managed
        || (module.kind == ModuleKind::Opaque
            && match trace.frames[frame] {
                Frame::Imported { function: Some(text), .. } => is_method(text),
                _ => module.path.ends_with(".dll"),
            })
}

/// The role of one line of a frame whose module has the role `of_module`.
pub(super) fn of_line(naming: Naming<'_>, of_module: Option<Role>) -> Role {
    let (function, role) = match (naming, of_module) {
        (Naming::Function { function, .. }, role) => (function, role.unwrap_or(Role::Own)),
        (Naming::Unknown { module: Some("jit" | "?") | None }, _) | (Naming::Unknown { .. }, None) => {
            return Role::Unknown;
        }
        (Naming::Unknown { .. }, Some(role)) => return role,
        _ => return Role::Transparent,
    };
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| function.starts_with(prefix));
    match role {
        Role::Runtime if COLLECTING.iter().any(|part| function.contains(part)) => Role::Gc,
        Role::CoreLibrary if starts_with(MANAGED_COLLECTING) => Role::Gc,
        Role::Runtime | Role::Native if starts_with(THROWING) => Role::Exceptions,
        Role::CoreLibrary if starts_with(MANAGED_THROWING) => Role::Exceptions,
        _ if function.contains("IL_STUB_") => Role::Transparent,
        _ => role,
    }
}
