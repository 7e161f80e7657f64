//! The one decoder of the runtime's events, which EventPipe and ETW lay out alike.

mod code;

pub use code::{Assembly, IlMap, Method, MethodName};

use crate::bytes::Reader;
use crate::{Event, Provider};

/// One of the runtime's events that profiles are made of.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ClrEvent<'a> {
    /// A method was compiled.
    MethodLoad(Method<'a>),
    /// A method's code was freed.
    MethodUnload(Method<'a>),
    /// A method's code exists.
    MethodRundown(Method<'a>),
    /// The IL offsets of the method that this thread has just loaded.
    IlMap(IlMap<'a>),
    /// The IL offsets of the method that the rundown lists next.
    IlMapRundown(IlMap<'a>),
    /// An assembly was loaded.
    ModuleLoad(Assembly<'a>),
    /// An assembly was unloaded.
    ModuleUnload(Assembly<'a>),
    /// An assembly is loaded.
    ModuleRundown(Assembly<'a>),
    /// The rundown has listed everything.
    RundownComplete,
}

impl<'a> ClrEvent<'a> {
    pub(crate) fn decode(event: &Event<'a>) -> Option<Self> {
        use Provider::{Rundown, Runtime};
        let payload = &mut Reader::new(event.payload);
        Some(match (&event.metadata.provider, event.metadata.id) {
            (Runtime, 143) => Self::MethodLoad(Method::read(payload)?),
            (Runtime, 144) => Self::MethodUnload(Method::read(payload)?),
            (Rundown, 143 | 144) => Self::MethodRundown(Method::read(payload)?),
            (Runtime, 190) => Self::IlMap(IlMap::read(payload)?),
            (Rundown, 149 | 150) => Self::IlMapRundown(IlMap::read(payload)?),
            (Runtime, 152) => Self::ModuleLoad(Assembly::read(payload)?),
            (Runtime, 153) => Self::ModuleUnload(Assembly::read(payload)?),
            (Rundown, 153 | 154) => Self::ModuleRundown(Assembly::read(payload)?),
            (Rundown, 145 | 146) => Self::RundownComplete,
            _ => return None,
        })
    }
}
