//! Container images in tarballs: `docker save`, an OCI layout, or a plain file system as from `docker export`.

mod manifest;
mod quota;
mod tarball;
mod tree;
mod zstd;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfbridge_archive::limits;
use perfbridge_symbolizer::{Found, SharedFile};

use self::quota::Quota;
use self::tarball::Keep;
use self::tree::Tree;

/// What an entry takes in a tarball, beside its path.
const ENTRY_SIZE: u64 = 512;

/// Why an image cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the image {}: {cause}; make one with `docker save IMAGE -o FILE.tar`", .path.display())]
pub struct ImageError {
    path: PathBuf,
    cause: io::Error,
}

pub(crate) struct Image {
    name: String,
    /// One for each tag and platform in the tarball.
    file_systems: Vec<Tree>,
}

impl Image {
    pub(crate) fn open(path: &Path) -> Result<Self, ImageError> {
        let file_systems = file_systems(path).map_err(|cause| ImageError { path: path.into(), cause })?;
        Ok(Self { name: path.display().to_string(), file_systems })
    }

    /// The files at `paths`, then those of the same names elsewhere: the container may have had other mounts.
    pub(crate) fn find(&self, paths: Vec<String>) -> impl Iterator<Item = Found> {
        self.file_systems.iter().flat_map(move |tree| {
            let namesakes: Vec<_> = paths.iter().flat_map(|path| tree.namesakes(path)).collect();
            paths.clone().into_iter().chain(namesakes).filter_map(|path| {
                Some(Found { file: tree.file(&path)?, origin: format!("{path} in {}", self.name) })
            })
        })
    }
}

fn file_systems(path: &Path) -> io::Result<Vec<Tree>> {
    let file: SharedFile = Arc::new(File::open(path)?);
    // One quota for all layers, so that their ratios do not multiply, and one file of zeros does no harm.
    let refusal = format!("it expands more than {} times, which no image does", limits::COMPRESSION_RATIO);
    let expansion = Quota::new(limits::expansion(file.size()), refusal);
    let mut outer = Tree::default();
    outer.apply(&tarball::entries(&file, Keep::Everything, &expansion)?);
    let images = manifest::layer_lists(&outer)?;
    if images.is_empty() {
        return Ok(vec![outer]);
    }
    // Images of one tarball share layers, each of which is read once but laid again for every use.
    let mut layers = HashMap::new();
    for name in images.iter().flatten() {
        if !layers.contains_key(name) {
            let tarball = outer.file(name).ok_or(io::Error::other("it is missing"));
            let layer = tarball.and_then(|tarball| tarball::entries(&tarball, Keep::Symbols, &expansion));
            layers
                .insert(name, layer.map_err(|error| io::Error::other(format!("the layer {name}: {error}")))?);
        }
        expansion.spend(layers[name].iter().map(|(path, _)| ENTRY_SIZE + path.len() as u64).sum())?;
    }
    let stack = |names: &Vec<String>| {
        let mut tree = Tree::default();
        names.iter().for_each(|name| tree.apply(&layers[name]));
        tree
    };
    Ok(images.iter().map(stack).collect())
}
