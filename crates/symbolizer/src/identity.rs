//! Whether a file is the wanted one, for finders that must know before they keep it.

use perfbridge_trace::{Module, ModuleIdentity, ModuleKind};

use crate::dotnet::PortablePdb;
use crate::pe::Pe;
use crate::{CrossgenMap, Error, SharedFile, Wanted, elf, windows};

impl Wanted {
    /// Whether the capture says enough to tell the right file from another of its name.
    pub fn is_identifiable(&self, module: &Module) -> bool {
        let ModuleIdentity { build_id, mvid, native_pdb, il_pdb, timestamp, image_size, .. } =
            &module.identity;
        match (self, module.kind) {
            (_, ModuleKind::Kernel | ModuleKind::Opaque) => false,
            (Self::Binary, ModuleKind::Elf) => build_id.is_some(),
            (Self::Binary, ModuleKind::Managed | ModuleKind::Pe) => {
                let is_stamped = timestamp.is_some_and(|timestamp| timestamp != 0) && image_size.is_some();
                is_stamped || mvid.is_some() || native_pdb.is_some() || il_pdb.is_some()
            }
            _ => true,
        }
    }

    /// Checks the identity in `file`. What is known by its name or by another file's content passes.
    pub fn verify(&self, module: &Module, file: &SharedFile) -> Result<(), Error> {
        let build_id = module.identity.build_id.as_ref();
        match self {
            Self::Binary if module.kind == ModuleKind::Elf => elf::open_build(file, build_id).map(drop),
            Self::Binary => Pe::open_build(file, &module.identity).map(drop),
            Self::DebugFile { .. } => elf::open_debug_file(file, build_id).map(drop),
            Self::SharedDebugFile { build_id, .. } => elf::open_build(file, Some(build_id)).map(drop),
            Self::PortablePdb(pdb) => PortablePdb::open(file, pdb.guid).map(drop),
            Self::WindowsPdb(pdb) => windows::verify(file, pdb),
            Self::ReadyToRunMap(signature) => CrossgenMap::open(file, Some(signature)).map(drop),
            Self::LegacyMap(_) | Self::Component { .. } => Ok(()),
        }
    }
}
