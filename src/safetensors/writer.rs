//! Saves tensors, so that a failure leaves the old file whole.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;
use std::path::Path;
use std::{fmt, fs, io};

use safetensors::{Dtype, SafeTensorError};

use super::dtype;
use crate::buffer::{AsView, Source};
use crate::device::Device;
use crate::device::staged::host_vec;
use crate::dynamic::AnyBuffer;
use crate::element::{DType, Element};
use crate::error::{Error, Result};

type Named = (String, DType, Result<Box<dyn Source>>);

/// The tensors of a file to be, from any devices and with any strides. [The module](super) has an example.
#[derive(Default)]
#[must_use = "nothing is written until `save`"]
pub struct Writer<'a> {
    tensors: Vec<Named>,
    metadata: Option<HashMap<String, String>>,
    /// The sources are views.
    borrow: PhantomData<&'a ()>,
}

impl<'a> Writer<'a> {
    /// An empty file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor.
    pub fn tensor<T: Element, D: Device>(
        mut self,
        name: impl Into<String>,
        tensor: &'a (impl AsView<T, D> + ?Sized),
    ) -> Self {
        let source = Box::new(tensor.as_view().into_raw());
        self.tensors.push((name.into(), T::DTYPE, Ok(source)));
        self
    }

    /// Adds a tensor whose type is known only at run time.
    ///
    /// ```no_run
    /// # use devbuf::{prelude::*, safetensors::Writer};
    /// let bias = AnyBuffer::zeros(&"cpu".parse()?, "f16".parse()?, &[8])?;
    /// Writer::new().any_tensor("bias", &bias).save("bias.safetensors")?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn any_tensor(mut self, name: impl Into<String>, tensor: &AnyBuffer) -> Self {
        self.tensors
            .push((name.into(), tensor.dtype(), tensor.shared_source()));
        self
    }

    /// Adds text to the header.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata
            .get_or_insert_default()
            .insert(key.into(), value.into());
        self
    }

    /// Writes the file, with one tensor at a time in host memory. It takes the place of any file at
    /// `path` only once it is whole and on the disk.
    ///
    /// # Errors
    /// If a name is repeated, the format lacks a type, or a device or the disk fails.
    #[doc(alias = "save_file")]
    pub fn save(self, path: impl AsRef<Path>) -> Result<()> {
        let (path, failure) = (path.as_ref(), OnceCell::new());
        let mut tensors = BTreeMap::new();
        for (name, ours, source) in self.tensors {
            let operation = format!("save {name} in {}", path.display());
            let dtype = dtype::stored(ours).ok_or_else(|| {
                Error::unsupported(&operation, format_args!("safetensors has no {ours}"))
            })?;
            let tensor = Tensor {
                dtype,
                source: source?,
                failure: &failure,
            };
            if name == "__metadata__" || tensors.insert(name, tensor).is_some() {
                return Err(Error::invalid(
                    operation,
                    "that name is repeated or reserved",
                    "one of its own for each tensor",
                ));
            }
        }
        let outcome = replace(path, |draft| {
            match safetensors::serialize_to_file(tensors, self.metadata, draft) {
                Err(SafeTensorError::IoError(error)) => Err(error),
                Err(error) => Err(io::Error::other(error)),
                Ok(()) if failure.get().is_some() => Err(io::ErrorKind::Other.into()),
                Ok(()) => Ok(()),
            }
        });
        outcome.map_err(|error| {
            failure
                .into_inner()
                .unwrap_or_else(|| Error::file("write", path, &error))
        })
    }
}

/// Has `write` make a draft, and moves that to `path`. A link is followed, and permissions are kept.
fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    // Its own message would name the temporary folder.
    let folder =
        tempfile::tempdir_in(path.parent().unwrap_or(&path)).map_err(|error| error.kind())?;
    let draft = folder.path().join("draft");
    let as_new = fs::File::create(&draft)?.metadata()?;
    write(&draft)?;
    let file = fs::OpenOptions::new().write(true).open(&draft)?;
    file.set_permissions(fs::metadata(&path).unwrap_or(as_new).permissions())?;
    file.sync_all()?;
    fs::rename(draft, path)
}

struct Tensor<'a> {
    dtype: Dtype,
    source: Box<dyn Source>,
    /// `data` has no other way to fail.
    failure: &'a OnceCell<Error>,
}

impl Tensor<'_> {
    fn read(&self) -> Result<Vec<u8>> {
        let len = self.source.any_region().layout().byte_len();
        let mut bytes = host_vec(len)?;
        self.source
            .read_all(&mut bytes.spare_capacity_mut()[..len])?;
        // SAFETY: `read_all` initialised that many.
        unsafe { bytes.set_len(len) };
        Ok(bytes)
    }
}

impl safetensors::View for Tensor<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        self.source.any_region().layout().shape()
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let outcome = self.failure.get().cloned().map_or_else(|| self.read(), Err);
        outcome
            .map_err(|error| self.failure.set(error))
            .unwrap_or_default()
            .into()
    }

    fn data_len(&self) -> usize {
        self.source.any_region().layout().byte_len()
    }
}

impl fmt::Debug for Writer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.tensors.iter().map(|tensor| &tensor.0));
        f.debug_tuple("Writer").field(&names).finish()
    }
}
