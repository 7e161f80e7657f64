//! Frames that another tool has named.

use perfbridge_trace::{Frame, FrameId, Module, ModuleId, ModuleKind, SymbolSource, Tier, Trace, ViewKind};
use rustc_hash::FxHashMap;

/// Makes frames, and one module for each path.
#[derive(Default)]
pub(crate) struct Frames {
    modules: FxHashMap<String, ModuleId>,
}

impl Frames {
    /// The frame that shows as `text`: the inverse of [`perfbridge_trace::Naming`].
    pub(crate) fn spelled(&mut self, trace: &mut Trace, text: &str) -> FrameId {
        let frame = match text {
            "BROKEN" => Frame::Broken,
            "[stub]" => Frame::Stub,
            "?!?" => Frame::Unmapped,
            ViewKind::CPU_TIME | ViewKind::BLOCKED_TIME | ViewKind::READIED_TIME => return trace.label(text),
            _ => {
                let (outer_tier, text) = without_tier(text);
                let Some((module, function)) = text.split_once('!').filter(|(module, _)| is_module(module))
                else {
                    return self.imported(trace, None, Some(text), outer_tier);
                };
                // PerfView puts the tier after the `!`.
                let (tier, function) = without_tier(function);
                let function = Some(function).filter(|&function| function != "?");
                return self.imported(trace, Some(module), function, tier.or(outer_tier));
            }
        };
        trace.frames.intern(frame)
    }

    /// A function, or unnamed code, in the module at `path`.
    pub(crate) fn imported(
        &mut self,
        trace: &mut Trace,
        path: Option<&str>,
        function: Option<&str>,
        tier: Option<Tier>,
    ) -> FrameId {
        let module = path.map(|path| self.module(trace, path));
        let function = function.map(|function| trace.texts.intern_ref(function));
        let is_nothing = module.is_none() && function.is_none();
        trace.frames.intern(if is_nothing {
            Frame::Unmapped
        } else {
            Frame::Imported { module, function, tier }
        })
    }

    fn module(&mut self, trace: &mut Trace, path: &str) -> ModuleId {
        if let Some(&known) = self.modules.get(path) {
            return known;
        }
        let is_assembly = path.to_ascii_lowercase().ends_with(".dll") && path.starts_with('/');
        let kind = if is_assembly { ModuleKind::Managed } else { ModuleKind::Opaque };
        let symbols = SymbolSource::Found("the tool that wrote the file".into());
        let id = trace.modules.push(Module { symbols, ..Module::new(kind, path) });
        self.modules.insert(path.to_owned(), id);
        id
    }
}

/// A `!` is also part of `operator!=`, of a Rust macro's name and of a .NET generic parameter.
fn is_module(text: &str) -> bool {
    let file = text.rsplit(['/', '\\']).next().unwrap_or(text);
    let is_path = text.starts_with(['/', '\\']) || text.get(1..3) == Some(":\\");
    !file.is_empty()
        && !file.contains(['<', '`'])
        && !file.contains("::")
        && (is_path || file == text)
        && !file.ends_with("operator")
        && !file.strip_suffix(" (deleted)").unwrap_or(file).contains('(')
}

fn without_tier(text: &str) -> (Option<Tier>, &str) {
    let tiered = || {
        let (tier, rest) = text.strip_prefix('[')?.split_once(']')?;
        Some((Some(Tier::from_name(tier)?), rest))
    };
    tiered().unwrap_or((None, text))
}
