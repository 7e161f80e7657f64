//! The thread that names frames while their files can still be read, in case the collector is killed.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use perfbridge_symbolizer::{Detail, ModuleSymbols};
use perfbridge_trace::{Frame, FrameId, Module, ModuleId, ModuleKind, Table, Trace};
use rustc_hash::FxHashMap;

use crate::machine::ModuleFiles;
use crate::spool::{NameWriter, Spool};

/// The rows that the trace has gained.
struct News {
    modules: Vec<Module>,
    frames: Vec<(FrameId, ModuleId, u64)>,
}

pub(super) struct Naming {
    news: Sender<News>,
    thread: JoinHandle<io::Result<()>>,
    modules_sent: usize,
    frames_sent: usize,
}

impl Naming {
    pub(super) fn start(spool: &Spool, files: Arc<ModuleFiles>) -> io::Result<Self> {
        let writer = NameWriter::create(spool)?;
        // Each frame is sent once, so what can pile up is bounded by the code that runs.
        let (news, receiver) = crossbeam_channel::unbounded();
        let thread = std::thread::Builder::new()
            .name("naming".into())
            .spawn(move || name(&receiver, &files, writer))?;
        Ok(Self { news, thread, modules_sent: 0, frames_sent: 0 })
    }

    pub(super) fn catch_up(&mut self, trace: &Trace) {
        let modules = trace.modules.rows()[self.modules_sent..].to_vec();
        // Reading the kernel's symbols is costly, and they stay until the machine restarts.
        let is_in_file =
            |module: ModuleId| matches!(trace.modules[module].kind, ModuleKind::Elf | ModuleKind::Managed);
        let frames = trace.frames.iter().skip(self.frames_sent).filter_map(|(id, frame)| match *frame {
            Frame::Address { module, address } if is_in_file(module) => Some((id, module, address)),
            _ => None,
        });
        let news = News { modules, frames: frames.collect() };
        (self.modules_sent, self.frames_sent) = (trace.modules.len(), trace.frames.len());
        if !news.modules.is_empty() || !news.frames.is_empty() {
            // It ends early only on a full disk, and the archive is named again in any case.
            let _ = self.news.send(news);
        }
    }

    pub(super) fn finish(self) {
        drop(self.news);
        let _ = self.thread.join();
    }
}

fn name(receiver: &Receiver<News>, files: &ModuleFiles, mut writer: NameWriter) -> io::Result<()> {
    let mut modules = Table::<ModuleId, Module>::default();
    let mut opened = FxHashMap::default();
    for news in receiver {
        news.modules.into_iter().for_each(|module| _ = modules.push(module));
        for (frame, module, address) in news.frames {
            let symbols = opened.entry(module).or_insert_with(|| {
                let symbols = ModuleSymbols::open(&modules[module], files, Detail::Names);
                writer.add_source(module, symbols.source());
                symbols
            });
            if let Ok(name) = symbols.name(address) {
                writer.add_name(frame, name);
            }
        }
        writer.flush()?;
    }
    Ok(())
}
