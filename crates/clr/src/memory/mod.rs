//! Names JIT code from a running runtime's own data structures, without the runtime's help.
//!
//! The way from an address to a name is the one that the runtime's debugger component takes:
//!
//! 1. The code range map leads to the *range section* that holds the address (`sections`).
//! 2. If that is a code heap, its *nibble map* gives the start of the body, which a header precedes (`code_heap`).
//! 3. The header points to a `MethodDesc`, and that to a `MethodTable` and a `Module` (`method_desc`, `types`).
//! 4. They hold row numbers in the assembly's metadata, which has the names (`assemblies`).
//!
//! The structures are specified in dotnet/runtime's `docs/design/datacontracts`: `ExecutionManager.md`,
//! `RuntimeTypeSystem.md`, `Loader.md`, `CodeVersions.md` and `DebugInfo.md`. Before .NET 9, only the headers in
//! `src/coreclr/vm` specify them.
//!
//! # Assumptions
//!
//! None of this is a stable interface, and the target may change or forge it while it is read. So:
//!
//! - Each step is checked against a second fact, such as a pointer back. A wrong layout gives a [`Refusal`].
//! - Every count, list and recursion has a bound.
//! - Only *collectible* code is ever freed: dynamic methods, and assemblies that can be unloaded. Its address then
//!   passes to another method, and a late read finds that one, consistent in every respect. No check here can tell.
//!   The caller must see the same [`Snapshot::fingerprint`] before and after the moment that it asks about.
//! - The target is 64-bit and little-endian.

mod assemblies;
mod blocks;
mod code_heap;
mod debug_info;
mod descriptor;
mod images;
mod inlining;
mod layout;
mod method_desc;
mod prefetch;
mod reader;
mod runtime;
mod sections;
mod snapshot;
mod target;
mod tier;
mod types;

pub use self::assemblies::Assembly;
pub use self::code_heap::{Body, CodeHeap};
pub use self::inlining::{InlinedCall, Inlining};
pub use self::method_desc::NamedMethod;
pub use self::reader::Refusal;
pub use self::runtime::{AttachError, Runtime, RuntimeLibrary};
pub use self::snapshot::{Code, CompiledMethod, Fingerprint, Snapshot};
pub use self::target::{Memory, Region, Target};
