//! Reads a file's tensors, a piece at a time.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::dtype;
use crate::buffer::{Buffer, RawBuffer};
use crate::compute::Float;
use crate::cpu::Cpu;
use crate::device::Device;
use crate::dynamic::{AnyBuffer, AnyDevice};
use crate::element::{DType, Element};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::process::lock;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// An open safetensors file. [The module](super) has an example.
///
/// Only its header is kept in memory, and a tensor goes to its device through at most 8 MiB.
pub struct Reader {
    path: PathBuf,
    file: Mutex<File>,
    header: Metadata,
    names: Vec<String>,
    /// Where the tensors start.
    start: u64,
}

impl Reader {
    /// Opens a file, and checks its header against its length.
    ///
    /// # Errors
    /// If it cannot be read, is cut off, or has a header that is malformed, is over 100 MB, or does not
    /// cover the rest exactly.
    #[doc(alias = "safe_open", alias = "load_file")]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read_header(path).map_err(|error| Error::file("read", path, &error))
    }

    fn read_header(path: &Path) -> io::Result<Self> {
        let cut_off = |found: u64, expected: u64| {
            let reason = format!("it is cut off: it has {found} bytes, expected {expected}");
            Err(io::Error::new(ErrorKind::UnexpectedEof, reason))
        };
        let malformed = |reason: String| io::Error::new(ErrorKind::InvalidData, reason);
        let (mut file, mut prefix) = (File::open(path)?, [0; 8]);
        let length = file.metadata()?.len();
        if length < 8 {
            return cut_off(length, 8);
        }
        file.read_exact(&mut prefix)?;
        let header_bytes = u64::from_le_bytes(prefix);
        if header_bytes > MAX_HEADER_BYTES {
            return Err(malformed(format!(
                "it is not safetensors: its header would have {header_bytes} bytes"
            )));
        }
        let start = 8 + header_bytes;
        if length < start {
            return cut_off(length, start);
        }
        let header: Metadata = serde_json::from_reader(BufReader::new((&file).take(header_bytes)))
            .map_err(|error| malformed(format!("its header is malformed: {error}")))?;
        match start.saturating_add(header.data_len() as u64) {
            end if length < end => cut_off(length, end),
            end if length > end => Err(malformed(format!(
                "it has {length} bytes, but its header covers {end}"
            ))),
            _ => {
                let mut names = header.offset_keys();
                names.sort();
                Ok(Self {
                    path: path.into(),
                    file: Mutex::new(file),
                    header,
                    names,
                    start,
                })
            }
        }
    }

    /// The names of the tensors, sorted.
    #[doc(alias = "keys")]
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// The text that was saved under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.header
            .metadata()
            .as_ref()?
            .get(key)
            .map(String::as_str)
    }

    /// A tensor's shape.
    ///
    /// # Errors
    /// If there is no such tensor.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.info(name)?.shape)
    }

    /// A tensor's element type.
    ///
    /// # Errors
    /// If there is no such tensor, or its elements are smaller than a byte.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        let stored = self.info(name)?.dtype;
        dtype::ours(stored).ok_or_else(|| {
            Error::unsupported(
                self.loading(name),
                format_args!("no buffer can hold {stored}"),
            )
        })
    }

    /// Loads a tensor that is stored as `T`.
    ///
    /// # Errors
    /// If there is no such tensor or it has another type, memory runs out, or the file or the device fails.
    #[doc(alias = "get_tensor")]
    pub fn load<T: Element, D: Device>(&self, device: &D, name: &str) -> Result<Buffer<T, D>> {
        let found = self.dtype(name)?;
        if found != T::DTYPE {
            let expected = format_args!(
                "{}; load_as converts floats, and load_any takes any type",
                T::DTYPE
            );
            return Err(Error::mismatch(
                self.loading(name),
                format_args!("it holds {found}"),
                expected,
            ));
        }
        self.load_by(device, name, |offset, bytes| self.read(name, offset, bytes))
    }

    /// Loads a float of 16 bits or more as a `T`, whichever it is stored as.
    ///
    /// ```no_run
    /// # use devbuf::{prelude::*, safetensors::Reader};
    /// let weight: Buffer<bf16, _> = Reader::open("model.safetensors")?.load_as(&Cpu::new(), "wte.weight")?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn load_as<T: Float, D: Device>(&self, device: &D, name: &str) -> Result<Buffer<T, D>> {
        let convert = match self.info(name)?.dtype {
            stored if dtype::ours(stored) == Some(T::DTYPE) => return self.load(device, name),
            Dtype::F16 => Self::convert::<f16, T>,
            Dtype::BF16 => Self::convert::<bf16, T>,
            Dtype::F32 => Self::convert::<f32, T>,
            Dtype::F64 => Self::convert::<f64, T>,
            _ => {
                let found = format!("it holds {}", self.dtype(name)?);
                return Err(Error::mismatch(
                    self.loading(name),
                    found,
                    "f16, bf16, f32 or f64",
                ));
            }
        };
        self.load_by(device, name, |offset, bytes| {
            convert(self, name, offset, bytes)
        })
    }

    /// Loads a tensor of any type, on a device that is chosen at run time.
    ///
    /// ```no_run
    /// # use devbuf::{prelude::*, safetensors::Reader};
    /// let (file, device) = (Reader::open("model.safetensors")?, "auto".parse()?);
    /// for name in file.names() {
    ///     println!("{name}: {}", file.load_any(&device, name)?);
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn load_any(&self, device: &AnyDevice, name: &str) -> Result<AnyBuffer> {
        let read = |offset, bytes: &mut [u8]| self.read(name, offset, bytes);
        AnyBuffer::from_pieces(device, self.dtype(name)?, self.shape(name)?, &read)
    }

    fn load_by<T: Element, D: Device>(
        &self,
        device: &D,
        name: &str,
        read: impl Fn(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Buffer<T, D>> {
        let raw =
            RawBuffer::from_pieces(device, Layout::row_major::<T>(self.shape(name)?)?, &read)?;
        // SAFETY: it is new, and any bytes are a valid `T`.
        Ok(unsafe { Buffer::from_raw(raw) })
    }

    /// Fills `bytes` with `T`s, from the `S`s at the same positions.
    fn convert<S: Float, T: Float>(
        &self,
        name: &str,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        const ELEMENTS: usize = 1 << 16;
        let first = offset / size_of::<T>();
        for (bytes, at) in bytes
            .chunks_mut(ELEMENTS * size_of::<T>())
            .zip((first..).step_by(ELEMENTS))
        {
            let mut stored = Buffer::<S, _>::zeros(&Cpu::new(), &[bytes.len() / size_of::<T>()])?;
            self.read(
                name,
                at * size_of::<S>(),
                bytemuck::cast_slice_mut(&mut stored.host_mut()?),
            )?;
            bytes.copy_from_slice(bytemuck::cast_slice(&stored.cast::<T>()?.host()?));
        }
        Ok(())
    }

    fn read(&self, name: &str, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let position = self.start + (self.info(name)?.data_offsets.0 + offset) as u64;
        let mut file = lock(&self.file);
        let outcome = file
            .seek(SeekFrom::Start(position))
            .and_then(|_| file.read_exact(bytes));
        outcome.map_err(|error| Error::file("read", &self.path, &error))
    }

    fn info(&self, name: &str) -> Result<&TensorInfo> {
        self.header.info(name).ok_or_else(|| {
            let some = Vec::from_iter(self.names().take(3));
            let expected = format_args!("one of its {} names, such as {some:?}", self.names.len());
            Error::invalid(self.loading(name), "there is no such tensor", expected)
        })
    }

    fn loading(&self, name: &str) -> String {
        format!("load {name} from {}", self.path.display())
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reader").field(&self.path).finish()
    }
}
