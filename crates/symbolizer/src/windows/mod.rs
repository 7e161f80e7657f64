//! Native and NGEN images of Windows.

mod exports;
mod native_pdb;
mod ngen_pdb;

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdb_addr2line::pdb::PDB;
use perfbridge_trace::{ModuleKind, PdbIdentity};

use self::exports::Exports;
use self::native_pdb::NativePdb;
use self::ngen_pdb::NgenPdb;
use crate::error::OrDamaged;
use crate::file::Stream;
use crate::finder::split_path;
use crate::module_symbols::{Resolver, Sought};
use crate::pe::Pe;
use crate::search::{Opened, Search};
use crate::{Detail, Error, SharedFile, Wanted};

type Pdb = PDB<'static, Stream>;

/// Names a native image from its PDB, and only without one from its exports.
pub(crate) fn find(search: &mut Search<'_>, detail: Detail) -> Sought {
    if let Some(pdb) = find_pdb(search, detail) {
        return Ok(pdb);
    }
    let binary = search.first(&Wanted::Binary, |file, module| Pe::open_build(file, &module.identity));
    if let Some(Opened { content: (pe, identity), origin }) = binary {
        search.learn_version(pe.version());
        // An unmerged capture does not say which PDB an image has, but the image does.
        if std::mem::replace(&mut search.module.identity, identity).native_pdb.is_none()
            && let Some(pdb) = find_pdb(search, detail)
        {
            return Ok(pdb);
        }
        if let Some(content) = Exports::read(&pe) {
            return Ok(
                Opened { content, origin: format!("the exports of {origin}, which has no PDB here") }.boxed()
            );
        }
    }
    Err(search.failure(&match &search.module.identity.native_pdb {
        Some(pdb) => format!("no {} with its GUID and age was found", split_path(&pdb.path).1),
        None => "the capture does not say which PDB it has".to_owned(),
    }))
}

pub(crate) fn find_pdb(search: &mut Search<'_>, detail: Detail) -> Option<Opened<Box<dyn Resolver>>> {
    let identity = search.module.identity.native_pdb.clone()?;
    search.first(&Wanted::WindowsPdb(identity.clone()), |file, module| {
        contained(|| {
            let pdb = open(file, &identity)?;
            Ok(if module.kind == ModuleKind::Managed {
                Box::new(NgenPdb::read(pdb, module.identity.image_size)?) as Box<dyn Resolver>
            } else {
                Box::new(NativePdb::read(pdb, detail)?)
            })
        })?
    })
}

/// Whether `file` is the PDB with this identity.
pub(crate) fn verify(file: &SharedFile, identity: &PdbIdentity) -> Result<(), Error> {
    contained(|| open(file, identity).map(drop))?
}

/// The PDB reader trusts some offsets in the file, and panics at wrong ones. That costs only what it was reading.
fn contained<T>(read: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(read)).or_damaged("content")
}

fn open(file: &SharedFile, identity: &PdbIdentity) -> Result<Pdb, Error> {
    let mut pdb = PDB::open(Stream::new(file)).map_err(|_| Error::NotA("a Windows PDB"))?;
    let information = pdb.pdb_information().or_damaged("information stream")?;
    // Tools that add to a PDB raise the age in its information stream, and leave the one that the image has.
    let age =
        pdb.debug_information().or_damaged("debug information stream")?.age().unwrap_or(information.age);
    if information.guid.to_bytes_le() == identity.guid.0 && age == identity.age {
        Ok(pdb)
    } else {
        Err(Error::OtherBuild)
    }
}
