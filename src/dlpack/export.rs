//! Buffers as tensors.

use std::ptr;

use super::descriptor::Descriptor;
use super::lease::Lease;
use super::producer::Kept;
use super::{
    CopyPolicy, DlpackExport, ExportOptions, ExportRequest, Exported, Flags, ManagedTensor, Version,
};
use crate::buffer::{Buffer, RawBuffer, Rights, Scalar, SharedBuffer, Source};
use crate::device::staged::host_vec;
use crate::device::{Access, DeviceId};
use crate::element::{DType, Element, MAX_ALIGN};
use crate::error::{Error, Rejected, Result};
use crate::layout::Layout;

impl<T: Element, D: DlpackExport> Buffer<T, D> {
    /// Gives the memory to a consumer, writable and without a copy. The data is
    /// complete on return.
    ///
    /// The tensor is flagged [`IS_COPIED`](Flags::IS_COPIED), DLPack's word for
    /// "yours alone", so [`Buffer::from_dlpack`] can take it back.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// assert_eq!(x.into_dlpack()?.shape(), [2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the device fails.
    #[doc(alias = "to_dlpack", alias = "__dlpack__")]
    #[inline]
    pub fn into_dlpack(self) -> Result<ManagedTensor, Rejected<Self>> {
        self.into_dlpack_with(ExportOptions::new())
    }

    /// As [`into_dlpack`](Self::into_dlpack), for a given device, stream, version
    /// and copy policy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    /// let options = ExportOptions::new().device(DeviceId::CPU);
    /// assert_eq!(x.into_dlpack_with(options)?.device(), DeviceId::CPU);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the buffer back if the options cannot be served.
    #[inline]
    pub fn into_dlpack_with(self, options: ExportOptions) -> Result<ManagedTensor, Rejected<Self>> {
        let raw = self.into_raw();
        let flags = flags_for_moving(raw.handle.rights);
        // SAFETY: the buffer is writable and ends here, or else is handed back as it was.
        unsafe {
            export(&raw, T::DTYPE, flags, options)
                .map_err(|error| Rejected::new(Self::from_raw(raw), error))
        }
    }
}

impl<T: Element, D: DlpackExport> SharedBuffer<T, D> {
    /// Shares the memory with a consumer, flagged read-only and without a copy. The
    /// data is complete on return.
    ///
    /// PyTorch ignores the flag. Code that writes through such a tensor breaks the
    /// promise on which Rust's readers rely.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?.into_shared();
    /// assert!(x.to_dlpack()?.is_read_only());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    #[inline(always)]
    pub fn to_dlpack(&self) -> Result<ManagedTensor> {
        self.to_dlpack_with(ExportOptions::new())
    }

    /// As [`to_dlpack`](Self::to_dlpack), for a given device, stream, version and
    /// copy policy.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// let x = Buffer::from_slice(&Cpu::new(), &[1, 2])?.into_shared();
    /// let options = ExportOptions::new().copy(CopyPolicy::Always);
    /// assert!(!x.to_dlpack_with(options)?.is_read_only());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the options cannot be served.
    #[inline(always)]
    pub fn to_dlpack_with(&self, options: ExportOptions) -> Result<ManagedTensor> {
        // SAFETY: a shared buffer holds a count, and the consumer may only read.
        unsafe { export(self.raw(), T::DTYPE, Flags::READ_ONLY, options) }
    }
}

impl<T: Element, D: DlpackExport> Scalar<T, D> {
    /// Gives the value to a consumer as a tensor of rank 0.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// assert!(Scalar::new(&Cpu::new(), 7)?.into_dlpack()?.shape().is_empty());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the scalar back if the device fails.
    pub fn into_dlpack(self) -> Result<ManagedTensor, Rejected<Self>> {
        self.0.into_dlpack().map_err(|back| back.map(Self))
    }
}

/// The flags under which the only holder of some memory gives it away.
#[inline]
pub(crate) fn flags_for_moving(rights: Rights) -> Flags {
    match rights {
        Rights::Owned => Flags::IS_COPIED,
        Rights::Lent => Flags::NONE,
        Rights::ReadOnly => Flags::READ_ONLY,
    }
}

/// Serves `options`, in place under `flags` or by a copy.
///
/// # Safety
/// `raw` holds a count of elements of `dtype`. Without `READ_ONLY` the consumer may
/// write them, and with `IS_COPIED` the caller drops `raw`, the only other count.
#[inline(always)]
pub(crate) unsafe fn export<D: DlpackExport>(
    raw: &RawBuffer<D>,
    dtype: DType,
    flags: Flags,
    options: ExportOptions,
) -> Result<ManagedTensor> {
    let label = options
        .device
        .unwrap_or_else(|| raw.device().id().export_label());
    if must_copy(raw, label, flags, options)? {
        return export_copy(raw, dtype, label, options);
    }
    // SAFETY: the caller's contract, and the device accepts the label.
    unsafe { export_in_place(raw, dtype, flags, label, options) }
}

#[inline(always)]
fn must_copy<D: DlpackExport>(
    raw: &RawBuffer<D>,
    label: DeviceId,
    flags: Flags,
    options: ExportOptions,
) -> Result<bool> {
    if options.stream.is_some() && label == DeviceId::CPU {
        return Err(Error::unsupported(
            "export to cpu",
            "the CPU takes no stream",
        ));
    }
    let obstacle = if !raw.device().can_export_as(raw.handle.storage(), label) {
        "the memory is on another device"
    } else if options.max_version.major == 0 && flags.contains(Flags::READ_ONLY) {
        "the memory is read-only, which a legacy tensor cannot say"
    } else {
        return Ok(options.copy == CopyPolicy::Always);
    };
    match options.copy {
        CopyPolicy::Never => Err(copy_refused(raw.device().id(), label, obstacle)),
        _ => Ok(true),
    }
}

#[cold]
fn copy_refused(from: DeviceId, to: DeviceId, obstacle: &str) -> Error {
    Error::unsupported(
        format_args!("export from {from} to {to} without a copy"),
        obstacle,
    )
}

/// # Safety
/// As [`export`], except that a borrowed `raw` is allowed if the tensor is not used
/// beyond the borrow. The device accepts `label`. A legacy export is not read-only.
#[inline(always)]
pub(super) unsafe fn export_in_place<D: DlpackExport>(
    raw: &RawBuffer<D>,
    dtype: DType,
    flags: Flags,
    label: DeviceId,
    options: ExportOptions,
) -> Result<ManagedTensor> {
    let access = if flags.contains(Flags::READ_ONLY) {
        Access::Read
    } else {
        Access::Write
    };
    let request = ExportRequest {
        label,
        stream: options.stream,
        access,
        purpose: options.purpose,
    };
    // SAFETY: the storage is its device's, and the caller vouches for label and access.
    let exported = unsafe { raw.device().export(raw.handle.storage(), request) }?;
    // SAFETY: that is the export that just succeeded.
    let lease = unsafe { Lease::new(raw, request, &exported) };
    let Exported { data, pending, .. } = exported;
    let layout = &raw.layout;
    let (data, byte_offset) = if layout.is_empty() {
        (ptr::null_mut(), 0)
    } else if label.device_type().uses_handles() {
        (data, layout.offset())
    } else {
        (data.wrapping_byte_add(layout.offset()), 0)
    };
    let descriptor = Descriptor {
        data,
        byte_offset,
        device: label,
        dtype,
        layout,
    };
    // SAFETY: the lease keeps the export valid, and the caller vouches for the flags.
    let tensor =
        unsafe { ManagedTensor::new(descriptor, version_for(options), flags, pending, lease) };
    Ok(in_requested_form(tensor, options))
}

fn export_copy<D: DlpackExport>(
    raw: &RawBuffer<D>,
    dtype: DType,
    label: DeviceId,
    options: ExportOptions,
) -> Result<ManagedTensor> {
    if label == DeviceId::CPU && label != raw.device().id() {
        return export_host_copy(raw, dtype, raw.layout.packed(), options);
    }
    let unreachable = || {
        Error::unsupported(
            format_args!("export from {} to {label}", raw.device().id()),
            "an export copies only within its device or to cpu; call to_device first",
        )
    };
    if !raw.device().can_export_as(raw.handle.storage(), label) {
        return Err(unreachable());
    }
    let copy = raw.to_contiguous()?;
    if !copy.device().can_export_as(copy.handle.storage(), label) {
        return Err(unreachable());
    }
    // SAFETY: the copy is new, writable and given away, and the device accepts the label.
    unsafe { export_in_place(&copy, dtype, Flags::IS_COPIED, label, options) }
}

fn export_host_copy(
    source: &dyn Source,
    dtype: DType,
    layout: Layout,
    options: ExportOptions,
) -> Result<ManagedTensor> {
    let mut block = host_vec::<u8>(layout.byte_len() + MAX_ALIGN)?;
    let padding = block.as_ptr().addr().wrapping_neg() % MAX_ALIGN;
    source.read_all(&mut block.spare_capacity_mut()[padding..][..layout.byte_len()])?;
    let data = match layout.is_empty() {
        true => ptr::null_mut(),
        false => block.as_mut_ptr().wrapping_add(padding).cast(),
    };
    let descriptor = Descriptor {
        data,
        byte_offset: 0,
        device: DeviceId::CPU,
        dtype,
        layout,
    };
    // SAFETY: the vector's spare capacity holds the elements, and only the tensor has it.
    let tensor = unsafe {
        ManagedTensor::new(
            descriptor,
            version_for(options),
            Flags::IS_COPIED,
            None,
            Kept(block),
        )
    };
    Ok(in_requested_form(tensor, options))
}

/// The version to put in a versioned struct for this consumer.
#[inline]
pub(crate) fn version_for(options: ExportOptions) -> Version {
    options
        .max_version
        .clamp(Version::new(1, 0), Version::CURRENT)
}

#[inline(always)]
fn in_requested_form(tensor: ManagedTensor, options: ExportOptions) -> ManagedTensor {
    match options.max_version.major {
        0 => tensor
            .into_legacy()
            .expect("read-only memory was copied or refused"),
        _ => tensor,
    }
}
