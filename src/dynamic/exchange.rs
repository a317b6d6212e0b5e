//! DLPack for buffers of any type.

use std::sync::Arc;

use super::AnyBuffer;
use super::buffer::{Content, whole_bytes};
use super::erased::erase;
use crate::buffer::Rights;
use crate::dlpack::export::{flags_for_moving, version_for};
use crate::dlpack::import::Target;
use crate::dlpack::{CopyPolicy, DlpackExport, DlpackImport, ExportOptions, ManagedTensor, Stream};
use crate::error::{Error, Rejected, Result};

type Imported = Result<AnyBuffer, Rejected<ManagedTensor>>;

impl AnyBuffer {
    /// Takes a tensor of any dtype on a given device, such as an outside backend's.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(AnyBuffer::from_dlpack_on(&Cpu::new(), any.into_dlpack()?)?.shape(), [2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the tensor back if the device refuses it or its elements are not whole bytes.
    pub fn from_dlpack_on<D: DlpackImport + DlpackExport>(
        device: &D,
        tensor: ManagedTensor,
    ) -> Imported {
        let dtype = tensor.dtype();
        let element = match whole_bytes(dtype) {
            Ok(element) => element,
            Err(error) => return Err(Rejected::new(tensor, error)),
        };
        let rights = if tensor.is_ours_alone() {
            Rights::Owned
        } else {
            Rights::ReadOnly
        };
        // Alignment matters only to a typed buffer, so the downcast checks it.
        let target = Target {
            holder: "AnyBuffer",
            dtype,
            element: element.unaligned(),
            rights,
        };
        // SAFETY: it is writable only if its flags say that nothing else uses it.
        let mut raw = unsafe { target.adopt(device, tensor) }?;
        raw.layout = raw.layout.with_footprint(element);
        Ok(Self::native(dtype, erase(raw)))
    }

    /// Shares the memory with a consumer, flagged read-only and without a copy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert!(any.to_dlpack()?.is_read_only());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    pub fn to_dlpack(&self) -> Result<ManagedTensor> {
        self.to_dlpack_with(ExportOptions::new())
    }

    /// As [`to_dlpack`](Self::to_dlpack), for a given device, stream, version and copy policy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert!(!any.to_dlpack_with(ExportOptions::new().copy(CopyPolicy::Always))?.is_read_only());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the options cannot be served.
    pub fn to_dlpack_with(&self, options: ExportOptions) -> Result<ManagedTensor> {
        Ok(self.share().into_dlpack_with(options)?)
    }

    /// Gives the memory to a consumer: writable if this was its only holder and could
    /// write it, and otherwise read-only. A tensor that was only passing through, and
    /// has no other holder, goes on untouched.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert!(!any.into_dlpack()?.is_read_only());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the device fails.
    pub fn into_dlpack(self) -> Result<ManagedTensor, Rejected<Self>> {
        self.into_dlpack_with(ExportOptions::new())
    }

    /// As [`into_dlpack`](Self::into_dlpack), for a given device, stream, version and
    /// copy policy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let any = AnyBuffer::zeros(&"cpu".parse()?, i8::DTYPE, &[2])?;
    /// assert_eq!(any.into_dlpack_with(ExportOptions::new().device(DeviceId::CPU))?.shape(), [2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the options cannot be served.
    pub fn into_dlpack_with(self, options: ExportOptions) -> Result<ManagedTensor, Rejected<Self>> {
        let dtype = self.dtype;
        match self.content {
            Content::Native(mut erased) => {
                let flags = flags_for_moving(erased.rights_if_unique().unwrap_or(Rights::ReadOnly));
                // SAFETY: it is flagged writable only if unique, and then this handle ends here.
                let exported = unsafe { erased.export(dtype, flags, options) };
                exported.map_err(|error| Rejected::new(Self::native(dtype, erased), error))
            }
            Content::Foreign(tensor, why) => pass_on(tensor, options).map_err(|back| {
                back.map(|tensor| Self {
                    dtype,
                    content: Content::Foreign(tensor, why),
                })
            }),
        }
    }
}

fn pass_on(
    tensor: Arc<ManagedTensor>,
    options: ExportOptions,
) -> Result<ManagedTensor, Rejected<Arc<ManagedTensor>>> {
    if let Err(error) = make_ready(&tensor, options) {
        return Err(Rejected::new(tensor, error));
    }
    match (Arc::try_unwrap(tensor), options.max_version.major) {
        (Ok(tensor), 0) => tensor.into_legacy().map_err(|back| back.map(Arc::new)),
        (Ok(tensor), _) => Ok(tensor),
        (Err(shared), 0) => {
            let reason = "it is shared, so read-only, and there is no backend to copy it";
            Err(Rejected::new(
                shared,
                Error::unsupported("make a legacy tensor", reason),
            ))
        }
        (Err(shared), _) => Ok(shared.share(version_for(options))),
    }
}

fn make_ready(tensor: &ManagedTensor, options: ExportOptions) -> Result<()> {
    let wish = if options.copy == CopyPolicy::Always {
        "copy"
    } else if options
        .device
        .is_some_and(|device| device != tensor.device())
    {
        "move"
    } else if options
        .stream
        .is_some_and(|stream| stream != Stream::UNORDERED)
    {
        "order a stream after"
    } else {
        return tensor.pending().map_or(Ok(()), |pending| pending.wait());
    };
    Err(Error::unsupported(
        format_args!(
            "{wish} a tensor of {} on {}",
            tensor.dtype(),
            tensor.device()
        ),
        "it is only passing through, with no backend behind it",
    ))
}
