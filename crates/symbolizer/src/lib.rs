//! Names code addresses: native, ReadyToRun, JIT and kernel.
