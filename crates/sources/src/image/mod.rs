//! Container images in tarballs: `docker save`, an OCI layout, or a plain file system as from `docker export`.

mod manifest;
mod tarball;
mod tree;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfbridge_symbolizer::{Found, SharedFile};

use self::tarball::Keep;
use self::tree::Tree;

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
    let mut outer = Tree::default();
    outer.apply(tarball::entries(&file, Keep::Everything)?);
    let images = manifest::layer_lists(&outer)?;
    if images.is_empty() {
        return Ok(vec![outer]);
    }
    // Images of one tarball share layers.
    let mut layers = std::collections::HashMap::new();
    let mut stack = |names: Vec<String>| {
        let mut tree = Tree::default();
        for name in names {
            if !layers.contains_key(&name) {
                let layer = outer.file(&name).ok_or(io::Error::other("it is missing"));
                let entries = layer.and_then(|layer| tarball::entries(&layer, Keep::Symbols));
                let entries =
                    entries.map_err(|error| io::Error::other(format!("the layer {name}: {error}")))?;
                layers.insert(name.clone(), entries);
            }
            tree.apply(layers[&name].clone());
        }
        Ok(tree)
    };
    images.into_iter().map(&mut stack).collect()
}
