//! The name and the layout of each kind of event.

mod manifest;
mod registered;
mod self_describing;
mod windows;

use std::rc::Rc;

use perfbridge_clr::{Event, EventType, Provider};
use perfbridge_trace::Guid;
use rustc_hash::FxHashMap;

use self::manifest::Manifests;
use self::registered::Registered;
use crate::kernel::KernelEvent;
use crate::log::{Extension, Kind, Record, guid};

pub(crate) const RUNTIME: Guid = guid(0xe13c0d23_ccbc_4e12_931b_d9cc2eee27e4);
pub(crate) const RUNDOWN: Guid = guid(0xa669021c_c450_4609_a035_5af59af4df18);

/// Limits on a layout that many events share, or whose fields share a name. Windows writes at most 128 fields.
const MAX_FIELDS: usize = 256;
const MAX_NAME: usize = 1024;

/// What the events of one kind and version look like, by the schema that they carry. Most carry none.
type BySchema = FxHashMap<Box<[u8]>, Rc<EventType>>;

#[derive(Default)]
pub(crate) struct Schemas {
    types: FxHashMap<(Kind, u8), BySchema>,
    descriptions: Descriptions,
}

/// What some records say of others.
#[derive(Default)]
struct Descriptions {
    manifests: Manifests,
    /// By provider, id and version.
    registered: FxHashMap<(Guid, u16, u8), Registered>,
}

impl Schemas {
    /// Takes note of a record that describes others.
    pub(crate) fn learn(&mut self, record: &Record<'_>) {
        self.descriptions.manifests.learn(record);
        if let Some(event) = Registered::read(record) {
            self.descriptions.registered.insert((event.provider, event.id, event.version), event);
        }
    }

    pub(crate) fn describe(&mut self, record: &Record<'_>) -> &Rc<EventType> {
        let schema = record.extension(Extension::Schema).map_or(&[][..], |schema| schema.rest());
        let known = self.types.entry((record.kind, record.version)).or_default();
        if !known.contains_key(schema) {
            known.insert(schema.into(), Rc::new(event_type(record, &self.descriptions)));
        }
        &known[schema]
    }

    /// The event, with the process and the thread that it is about.
    pub(crate) fn event<'a>(&'a mut self, record: &Record<'a>) -> Event<'a> {
        let event = Self::event_of(record, self.describe(record));
        let (process, thread) = match KernelEvent::decode(record) {
            Some(KernelEvent::Process(_, process)) => (Some(process.pid), None),
            Some(KernelEvent::Image(_, image)) => (Some(image.pid), None),
            Some(KernelEvent::Thread { pid, tid, .. }) => (Some(pid), Some(tid)),
            Some(KernelEvent::Stack(owner, _) | KernelEvent::StackKey { owner, .. }) => {
                (Some(owner.pid), Some(owner.tid))
            }
            Some(KernelEvent::Sample { tid, .. } | KernelEvent::Switch { next: tid, .. }) => {
                (None, Some(tid))
            }
            _ => return event,
        };
        Event { process, thread: thread.map_or(event.thread, u64::from), ..event }
    }

    /// The event, with the process and the thread that wrote it.
    pub(crate) fn event_of<'a>(record: &Record<'a>, metadata: &'a EventType) -> Event<'a> {
        let (pid, tid) = record.writer.unzip();
        let known = |id: Option<u32>| id.filter(|&id| id != u32::MAX);
        Event {
            time: record.time,
            process: known(pid),
            thread: known(tid).unwrap_or(0).into(),
            activity: record.activity,
            metadata,
            payload: record.payload,
            pointer_size: record.pointer_size,
            stack: &[],
        }
    }
}

fn event_type(record: &Record<'_>, Descriptions { manifests, registered }: &Descriptions) -> EventType {
    let version = record.version.into();
    match record.kind {
        Kind::Modern(RUNTIME, id) => EventType::numbered(Provider::Runtime, id.into(), version),
        Kind::Modern(RUNDOWN, id) => EventType::numbered(Provider::Rundown, id.into(), version),
        Kind::Modern(guid, id) => {
            let registered = registered.get(&(guid, id, record.version));
            let provider = self_describing::provider_name(record)
                .or_else(|| manifests.provider_name(guid))
                .or_else(|| Some(registered?.provider_name.clone()));
            let provider = Provider::Other(provider.unwrap_or_else(|| windows::provider_name(guid)));
            let described = self_describing::event(record)
                .or_else(|| manifests.event(guid, id, record.version))
                .or_else(|| registered.map(|event| (event.name.clone(), event.fields.clone())));
            let (name, fields) = described.unwrap_or_default();
            EventType { provider, id: id.into(), version, name, fields }
        }
        Kind::Kernel(group, opcode) => windows::kernel_event(group, opcode, record.version),
        Kind::Classic(class, opcode) => windows::classic_event(class, opcode, record.version),
    }
}
