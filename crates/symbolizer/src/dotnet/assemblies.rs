//! The metadata behind each module index of a ReadyToRun image.
//!
//! Index 0 is the image's own assembly. Its `AssemblyRef` rows follow, then the manifest, then the manifest's rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use perfbridge_trace::{Guid, Module, ModuleIdentity, ModuleKind, SymbolSource};
use rustc_hash::FxHashMap;

use super::header::{Header, MANIFEST_METADATA, MANIFEST_MVIDS};
use super::instance::OWN_MODULE;
use super::metadata::Metadata;
use super::schema::ASSEMBLY_REF;
use crate::bytes::Bytes;
use crate::finder::split_path;
use crate::pe::Pe;
use crate::search::Search;
use crate::{Error, Wanted, bundle};

const NAME_COLUMN: usize = 6;

pub(super) struct Assembly {
    pub(super) metadata: Metadata,
    /// `None` for what belongs to the image itself.
    pub(super) module: Option<Arc<Module>>,
}

pub(super) struct Assemblies {
    by_index: FxHashMap<u32, Assembly>,
    /// A composite image has no assembly of its own, and leaves out the index of the core library's built-in types.
    default: u32,
}

impl Assemblies {
    /// Opens those of the `needed` indexes whose identity the image records.
    pub(super) fn find(
        pe: &Pe,
        header: &Header,
        needed: &BTreeSet<u32>,
        search: &mut Search<'_>,
    ) -> Result<Self, Error> {
        let mut this = Self { by_index: FxHashMap::default(), default: OWN_MODULE };
        let mut own_references = 0;
        if header.components.is_empty() {
            let metadata = Metadata::of_assembly(pe)?;
            own_references = metadata.rows(ASSEMBLY_REF);
            this.by_index.insert(OWN_MODULE, Assembly { metadata, module: None });
            if needed.iter().all(|&index| index == OWN_MODULE) {
                return Ok(this);
            }
        }
        let manifest = header
            .sections
            .get(MANIFEST_METADATA)
            .and_then(|section| Metadata::parse(pe.slice(section)?).ok());
        let Some(manifest) = manifest else { return Ok(this) };

        let first = header.first_manifest_index(own_references);
        let mvids = header.sections.read(pe, MANIFEST_MVIDS)?;
        let known_rows = header.components.len().max(mvids.len() / 16);
        for (position, index) in
            (first..=u32::MAX).take(known_rows).enumerate().filter(|(_, index)| needed.contains(index))
        {
            let Some(name) = manifest.text(ASSEMBLY_REF, position as u32 + 1, NAME_COLUMN) else { break };
            if name == "System.Private.CoreLib" && !header.components.is_empty() {
                this.default = index;
            }
            let embedded =
                header.components.get(position).and_then(|component| pe.slice(component.metadata?));
            let assembly = match embedded {
                Some(root) => Metadata::parse(root).ok().map(|metadata| Assembly::embedded(metadata, &name)),
                None => Bytes::at(&mvids, position * 16)
                    .and_then(|mut row| Assembly::find(&name, Guid(row.array()?), search)),
            };
            this.by_index.extend(assembly.map(|assembly| (index, assembly)));
        }
        if first - own_references == 2 {
            this.by_index.insert(first - 1, Assembly { metadata: manifest, module: None });
        }
        Ok(this)
    }

    pub(super) fn get(&self, index: u32) -> Option<&Assembly> {
        self.by_index.get(&if index == OWN_MODULE { self.default } else { index })
    }
}

impl Assembly {
    fn embedded(metadata: Metadata, name: &str) -> Self {
        let mut module = Module::new(ModuleKind::Managed, format!("{name}.dll"));
        module.identity.mvid = metadata.mvid();
        Self { metadata, module: Some(Arc::new(module)) }
    }

    fn find(name: &str, mvid: Guid, search: &mut Search<'_>) -> Option<Self> {
        let identity = ModuleIdentity { mvid: Some(mvid), ..ModuleIdentity::default() };
        let opened = search.first(&Wanted::Component { name: name.to_owned() }, |file, image| {
            let (pe, _) = Pe::open_build(&bundle::assembly(file, name), &identity)?;
            let (folder, _) = split_path(&image.path);
            Ok((Metadata::of_assembly(&pe)?, pe.module(&format!("{folder}{name}.dll"))))
        })?;
        let (metadata, module) = opened.content;
        Some(Self {
            metadata,
            module: Some(Arc::new(Module { symbols: SymbolSource::Found(opened.origin), ..module })),
        })
    }
}
