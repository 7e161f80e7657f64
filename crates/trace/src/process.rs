//! Processes and threads, as instances rather than ids.

use serde::{Deserialize, Serialize};

use crate::CaptureId;
use crate::table::id;

id! {
    /// A row of [`Trace::processes`](crate::Trace::processes).
    ProcessId
}

id! {
    /// A row of [`Trace::threads`](crate::Trace::threads).
    ThreadId
}

/// One run of one program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// The capture that saw it.
    pub capture: CaptureId,
    /// Its id as the recorder saw it.
    pub pid: Option<u32>,
    /// Its id in its own pid namespace, where that differs.
    pub inner_pid: Option<u32>,
    /// The program's name, without a folder. With no name and no pid, its stacks get no process root.
    pub name: String,
    /// The command line after the program.
    pub arguments: String,
    /// It has 32-bit pointers.
    pub is_32_bit: bool,
    /// When it started, if that was during the capture.
    pub start: Option<u64>,
    /// When it ended, if that was during the capture.
    pub end: Option<u64>,
    /// The .NET version that it runs on.
    pub runtime: Option<String>,
    /// The container that it runs in.
    pub container: Option<Container>,
}

impl Process {
    /// A process of which only the id and the name are known.
    pub fn new(capture: CaptureId, pid: Option<u32>, name: impl Into<String>) -> Self {
        Self {
            capture,
            pid,
            inner_pid: None,
            name: name.into(),
            arguments: String::new(),
            is_32_bit: false,
            start: None,
            end: None,
            runtime: None,
            container: None,
        }
    }
}

/// What tells one replica from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    /// The container engine's id for it.
    pub id: Option<String>,
    /// Its name.
    pub name: Option<String>,
    /// The name or uid of its Kubernetes pod.
    pub pod: Option<String>,
}

/// One thread of one process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// Its process.
    pub process: ProcessId,
    /// Its id as the recorder saw it. With no id and no name, its stacks get no thread root.
    pub tid: Option<u32>,
    /// Its id in its own pid namespace, where that differs.
    pub inner_tid: Option<u32>,
    /// Its name or role.
    pub name: Option<String>,
    /// When it started, if that was during the capture.
    pub start: Option<u64>,
    /// When it ended, if that was during the capture.
    pub end: Option<u64>,
}

impl Thread {
    /// A thread of which only the id is known.
    pub fn new(process: ProcessId, tid: Option<u32>) -> Self {
        Self { process, tid, inner_tid: None, name: None, start: None, end: None }
    }
}
