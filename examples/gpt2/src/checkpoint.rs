//! Reading weights from safetensors files, a piece at a time.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use devbuf::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Deserialize;

use crate::source::Source;

/// The most elements of a file that are in memory at once.
const PIECE: usize = 1 << 17;

/// Where each tensor lies, by its name without the `transformer.` prefix.
pub struct Checkpoint(HashMap<String, Stored>);

struct Stored {
    path: PathBuf,
    offset: u64,
    info: TensorInfo,
}

/// Names the files of a checkpoint that has several.
#[derive(Deserialize)]
struct Index {
    weight_map: HashMap<String, String>,
}

impl Checkpoint {
    pub fn open(source: &Source) -> Result<Self> {
        let mut checkpoint = Self(HashMap::new());
        for path in files(source)? {
            let context = || format!("cannot read {}", path.display());
            checkpoint.read_header(&path).with_context(context)?;
        }
        Ok(checkpoint)
    }

    fn read_header(&mut self, path: &Path) -> Result<()> {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut prefix = [0; 8];
        file.read_exact(&mut prefix).context("it is cut off")?;
        let header = BufReader::new(file.take(u64::from_le_bytes(prefix)));
        let header: Metadata = serde_json::from_reader(header)
            .context("its header is cut off, or is not that of safetensors")?;
        let start = u64::from_le_bytes(prefix).saturating_add(8);
        let expected = start.saturating_add(header.data_len() as u64);
        ensure!(
            length >= expected,
            "it is cut off: it has {length} bytes, expected {expected}"
        );
        for (name, info) in header.tensors() {
            let stored = Stored {
                path: path.into(),
                offset: start + info.data_offsets.0 as u64,
                info: info.clone(),
            };
            let name = name.strip_prefix("transformer.").unwrap_or(&name);
            self.0.insert(name.into(), stored);
        }
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Loads a tensor as `T`, whichever float it is stored as.
    pub fn load<T: Float, D: Backend>(
        &self,
        device: &D,
        name: &str,
        shape: &[usize],
    ) -> Result<Buffer<T, D>> {
        let Some(Stored { path, offset, info }) = self.0.get(name) else {
            bail!("the checkpoint has no tensor {name}");
        };
        ensure!(
            info.shape == shape,
            "{name} has the shape {:?}, but config.json implies {shape:?}",
            info.shape
        );
        let read = match info.dtype {
            Dtype::F32 => read::<f32, T, D>,
            Dtype::F16 => read::<f16, T, D>,
            Dtype::BF16 => read::<bf16, T, D>,
            other => bail!("{name} holds {other}, expected F32, F16 or BF16"),
        };
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(*offset))?;
        let tensor = read(file, device, shape.iter().product())
            .with_context(|| format!("cannot load {name}"))?;
        Ok(tensor.into_shape(shape).map_err(Error::from)?)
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

fn read<S: Float, T: Float, D: Backend>(
    mut file: File,
    device: &D,
    length: usize,
) -> Result<Buffer<T, D>> {
    let mut tensor = Buffer::zeros(device, &[length])?;
    for start in (0..length).step_by(PIECE) {
        let end = length.min(start + PIECE);
        let mut piece = Buffer::<S, _>::zeros(&Cpu::new(), &[end - start])?;
        file.read_exact(bytemuck::cast_slice_mut(&mut piece.host_mut()?))?;
        let mut place = tensor.view_mut().slice(0, start..end)?;
        place.transfer_from(&piece.cast::<T>()?)?;
    }
    Ok(tensor)
}
