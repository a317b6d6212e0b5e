//! Finding weights among a model's files.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use devbuf::prelude::*;
use devbuf::safetensors::Reader;
use serde::Deserialize;

use crate::source::Source;

pub struct Checkpoint(Vec<Reader>);

/// Names the files of a checkpoint that has several.
#[derive(Deserialize)]
struct Index {
    weight_map: HashMap<String, String>,
}

impl Checkpoint {
    pub fn open(source: &Source) -> Result<Self> {
        let readers = files(source)?.into_iter().map(Reader::open);
        Ok(Self(readers.collect::<Result<_, _>>()?))
    }

    /// A tensor's file, and its name there, which may have a prefix.
    fn find(&self, name: &str) -> Option<(&Reader, &str)> {
        let is_wanted =
            |stored: &&str| stored.strip_prefix("transformer.").unwrap_or(stored) == name;
        self.0
            .iter()
            .find_map(|file| Some((file, file.names().find(is_wanted)?)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Loads a tensor as `T`, whichever float it is stored as.
    pub fn load<T: Float, D: Backend>(
        &self,
        device: &D,
        name: &str,
        shape: &[usize],
    ) -> Result<Buffer<T, D>> {
        let (file, stored) = self
            .find(name)
            .with_context(|| format!("the checkpoint has no tensor {name}"))?;
        let found = file.shape(stored)?;
        ensure!(
            found == shape,
            "{name} has the shape {found:?}, but config.json implies {shape:?}"
        );
        Ok(file.load_as(device, stored)?)
    }
}

fn files(source: &Source) -> Result<Vec<PathBuf>> {
    let missing = match source.file("model.safetensors") {
        Ok(path) => return Ok(vec![path]),
        Err(error) => error,
    };
    let index = "model.safetensors.index.json";
    source.file(index).or(Err(missing))?;
    let Index { weight_map } = source.json(index)?;
    let names: BTreeSet<_> = weight_map.values().collect();
    names.into_iter().map(|name| source.file(name)).collect()
}
