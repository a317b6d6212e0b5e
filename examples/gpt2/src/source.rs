//! Finding a model's files, in a folder or on the Hugging Face Hub.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hf_hub::{HFClientSync, HFRepositorySync, RepoTypeModel};
use serde::de::DeserializeOwned;

use crate::progress::Percentage;

pub enum Source {
    Folder(PathBuf),
    Hub(HFRepositorySync<RepoTypeModel>),
}

impl Source {
    /// A folder of this name if there is one, and otherwise a model on the Hub.
    pub fn new(name: &str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self::Folder(name.into()));
        }
        let is_path = name.starts_with(['.', '/']) || Path::new(name).exists();
        ensure!(!is_path, "there is no folder {name}");
        let (owner, model) = hf_hub::split_id(name);
        Ok(Self::Hub(HFClientSync::new()?.model(owner, model)))
    }

    /// The path of a file, which is downloaded first if need be.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Some(folder.join(name))
                .filter(|path| path.is_file())
                .with_context(|| format!("there is no {name} in {}", folder.display())),
            Self::Hub(model) => model
                .download_file()
                .filename(name)
                .progress(Percentage::of(name))
                .send()
                .with_context(|| format!("cannot download {name} of {}", model.repo_path())),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.file(name)?;
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
