//! Tensors as buffers.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use super::custody::{Claimed, Keeper};
use super::descriptor::Descriptor;
use super::lease::Returned;
use super::{DlpackImport, Flags, ForeignMemory, ManagedTensor};
use crate::buffer::{Allocation, Buffer, Handle, Owner, RawBuffer, Rights, SharedBuffer};
use crate::element::{DType, Element, Footprint};
use crate::error::{Error, Rejected, Result, short_name};
use crate::layout::Layout;

const MISALIGNED: &str = "the tensor's data is not aligned for its dtype";

impl<T: Element, D: DlpackImport> SharedBuffer<T, D> {
    /// Uses a tensor's memory in place. Its deleter runs when the last clone is
    /// dropped and queued work is done.
    ///
    /// The result is read-only whatever the flags, since a tensor that may be
    /// written may still be shared with its producer.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let tensor = Buffer::from_slice(&cpu, &[1, 2])?.into_dlpack()?;
    /// assert_eq!(SharedBuffer::<i32, _>::from_dlpack(&cpu, tensor)?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the tensor back if its dtype or device is another, or its data is not
    /// aligned for `T`, for which there is [`Buffer::copy_from_dlpack`].
    #[inline(always)]
    pub fn from_dlpack(device: &D, tensor: ManagedTensor) -> Result<Self, Rejected<ManagedTensor>> {
        let target = Target::of::<T>("SharedBuffer", Rights::ReadOnly);
        // SAFETY: a managed tensor's elements are not written while Rust reads them.
        unsafe { Ok(Self::from_raw(target.adopt(device, tensor)?)) }
    }
}

impl<T: Element, D: DlpackImport> Buffer<T, D> {
    /// Uses in place, for writing, a tensor that its flags say is ours alone.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let tensor = Buffer::from_slice(&cpu, &[1, 2])?.into_dlpack()?;
    /// assert_eq!(Buffer::<i32, _>::from_dlpack(&cpu, tensor)?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Hands the tensor back as [`SharedBuffer::from_dlpack`] does, and also if it
    /// lacks [`Flags::IS_COPIED`], is read-only, or overlaps itself.
    pub fn from_dlpack(device: &D, tensor: ManagedTensor) -> Result<Self, Rejected<ManagedTensor>> {
        let target = Target::of::<T>("Buffer", Rights::Owned);
        if !tensor.flags().contains(Flags::IS_COPIED) && !tensor.is_read_only() {
            let reason = "the tensor is not flagged IS_COPIED, so its producer may still use it; \
                          import a SharedBuffer, or call copy_from_dlpack";
            let error = target.check_type(device, &tensor.descriptor).err();
            let error = error.unwrap_or_else(|| Error::access(target.operation::<D>(), reason));
            return Err(Rejected::new(tensor, error));
        }
        // SAFETY: the flag says that nothing else uses the memory; read-only is refused next.
        unsafe { Self::from_dlpack_unique(device, tensor) }
    }

    /// Uses a tensor in place, for writing, on the caller's word that it is unique.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let tensor = Buffer::from_slice(&cpu, &[1, 2])?.into_dlpack()?;
    /// // SAFETY: the tensor is all that is left of its buffer.
    /// let x = unsafe { Buffer::<i32, _>::from_dlpack_unique(&cpu, tensor) }?;
    /// assert_eq!(x.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`from_dlpack`](Self::from_dlpack), except that no flag is required.
    ///
    /// # Safety
    /// Nothing else reads or writes the elements until the tensor's deleter runs.
    pub unsafe fn from_dlpack_unique(
        device: &D,
        tensor: ManagedTensor,
    ) -> Result<Self, Rejected<ManagedTensor>> {
        let target = Target::of::<T>("Buffer", Rights::Owned);
        // SAFETY: the caller vouches for uniqueness, and `adopt` checks the rest.
        unsafe { Ok(Self::from_raw(target.adopt(device, tensor)?)) }
    }

    /// Copies a tensor on this device into a new row-major buffer. The tensor may be
    /// read-only, overlapping or misaligned.
    ///
    /// ```
    /// # use devbuf::prelude::*;
    /// # let cpu = Cpu::new();
    /// let tensor = Buffer::from_slice(&cpu, &[1, 2])?.into_dlpack()?;
    /// assert_eq!(Buffer::<i32, _>::copy_from_dlpack(&cpu, &tensor)?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If its dtype or device is another, memory runs out or the device fails.
    pub fn copy_from_dlpack(device: &D, tensor: &ManagedTensor) -> Result<Self> {
        let target = Target::of::<T>("Buffer", Rights::ReadOnly);
        // SAFETY: the copy is new and holds `T`s.
        Ok(unsafe { Self::from_raw(target.copy(device, tensor)?) })
    }
}

/// Splits a tensor into its owner and its layout, and shares the owner with a storage that wants it.
#[inline(always)]
fn take_over<D: DlpackImport>(
    mut tensor: ManagedTensor,
    storage: &mut D::Storage,
) -> (Owner, Layout) {
    // SAFETY: the keeper will hold the tensor that the storage was imported from.
    let Some(place) = (unsafe { D::devbuf_keeper_in(storage) }) else {
        return tensor.into_parts();
    };
    // SAFETY: we own the tensor, and so what it holds.
    let inner = (tensor.contents())
        .map(|held| Arc::clone(&unsafe { NonNull::<Claimed>::as_ref(&held) }.keeper));
    let (owner, layout) = tensor.into_parts();
    let owner: Keeper = Arc::new(owner);
    *place = inner.or_else(|| Some(Arc::clone(&owner)));
    (Owner::Value(Box::new(owner)), layout)
}

/// What a tensor is being imported as.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// The type's name, for errors.
    pub(crate) holder: &'static str,
    pub(crate) dtype: DType,
    pub(crate) element: Footprint,
    pub(crate) rights: Rights,
}

impl Target {
    #[inline]
    pub(crate) fn of<T: Element>(holder: &'static str, rights: Rights) -> Self {
        Self {
            holder,
            dtype: T::DTYPE,
            element: Footprint::of::<T>(),
            rights,
        }
    }

    /// Checks the tensor and makes an allocation that owns it.
    ///
    /// # Safety
    /// Unless the rights are read-only, nothing else uses the elements meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn adopt<D: DlpackImport>(
        self,
        device: &D,
        tensor: ManagedTensor,
    ) -> Result<RawBuffer<D>, Rejected<ManagedTensor>> {
        // SAFETY: the same contract.
        unsafe {
            match self.is_usual(device, &tensor) {
                true => self.adopt_usual(device, tensor),
                false => self.adopt_any(device, tensor),
            }
        }
    }

    /// Whether the tensor passes every check, and is one inline, contiguous run at an address.
    #[inline(always)]
    fn is_usual<D: DlpackImport>(self, device: &D, tensor: &ManagedTensor) -> bool {
        let Descriptor { layout, .. } = &tensor.descriptor;
        // Behind a handle, only the storage knows the alignment.
        D::DEVICE_TYPE.uses_addresses()
            && tensor.dtype() == self.dtype
            && layout.is_contiguous()
            && layout.is_inline()
            && !layout.is_empty()
            // These two always hold. Saying so lets the compiler drop the paths that fail.
            && layout.element_size() == self.element.size()
            && !tensor.place().is_null()
            && tensor.byte_offset() == 0
            && tensor.place().addr() & (self.element.align() - 1) == 0
            && (self.rights == Rights::ReadOnly || !tensor.is_read_only())
            && !tensor.is_padded()
            && tensor.pending().is_none()
            && device.accepts(tensor.device())
    }

    /// Moves the layout where [`adopt_any`](Self::adopt_any) copies it, and never lends it out, so
    /// that it can stay in registers.
    ///
    /// # Safety
    /// As [`adopt`](Self::adopt), and the tensor [is usual](Self::is_usual).
    #[inline(always)]
    unsafe fn adopt_usual<D: DlpackImport>(
        self,
        device: &D,
        mut tensor: ManagedTensor,
    ) -> Result<RawBuffer<D>, Rejected<ManagedTensor>> {
        let bytes = tensor.descriptor.layout.byte_len();
        if let Some(ours) = Returned::find(&mut tensor, bytes, device, self.element, self.rights) {
            // SAFETY: a usual tensor has this dtype and no overlap.
            return Ok(unsafe { ours.take_back(tensor, device, self.element, self.rights) });
        }
        let memory = ForeignMemory {
            label: tensor.device(),
            data: tensor.place(),
            bytes,
            start: 0,
            has_gaps: false,
            access: self.rights.access(),
        };
        // SAFETY: the device accepts the label, and the allocation takes over the tensor.
        match unsafe { device.import(memory) } {
            Ok(mut storage) => {
                let (owner, layout) = take_over::<D>(tensor, &mut storage);
                // It is inline, so a panic leaks nothing, and its drop would lend it out.
                let layout = ManuallyDrop::new(layout.with_footprint(self.element));
                let handle =
                    Handle::new(Allocation::with_owner(device, storage, owner, self.rights));
                let layout = ManuallyDrop::into_inner(layout);
                Ok(RawBuffer { handle, layout })
            }
            Err(error) => Err(Rejected::new(tensor, error)),
        }
    }

    /// # Safety
    /// As [`adopt`](Self::adopt).
    #[cold]
    #[inline(never)]
    unsafe fn adopt_any<D: DlpackImport>(
        self,
        device: &D,
        mut tensor: ManagedTensor,
    ) -> Result<RawBuffer<D>, Rejected<ManagedTensor>> {
        let bytes = tensor.descriptor.layout.span().end;
        if let Some(ours) = Returned::find(&mut tensor, bytes, device, self.element, self.rights)
            && (self.check(device, &tensor.descriptor, tensor.is_read_only())).is_ok()
        {
            // SAFETY: the dtype and the overlap were just checked.
            return Ok(unsafe { ours.take_back(tensor, device, self.element, self.rights) });
        }
        // SAFETY: the allocation takes over the tensor, which keeps the memory valid.
        match unsafe { self.wrap_checked(device, &tensor) } {
            Ok((mut storage, layout)) => {
                let (owner, _) = take_over::<D>(tensor, &mut storage);
                let allocation = Allocation::with_owner(device, storage, owner, self.rights);
                // SAFETY: the layout is the one that was imported.
                Ok(unsafe { RawBuffer::new(allocation, layout) })
            }
            Err(error) => Err(Rejected::new(tensor, error)),
        }
    }

    /// As [`adopt`](Self::adopt), for a tensor that the caller keeps.
    ///
    /// # Safety
    /// As `adopt`, and the tensor outlives the storage.
    #[inline(always)]
    pub(crate) unsafe fn wrap_checked<D: DlpackImport>(
        self,
        device: &D,
        tensor: &ManagedTensor,
    ) -> Result<(D::Storage, Layout)> {
        self.check(device, &tensor.descriptor, tensor.is_read_only())?;
        // SAFETY: the caller's contract.
        let (storage, layout) = unsafe { self.wrap_managed(device, tensor) }?;
        Ok((self.aligned(device, storage)?, layout))
    }

    /// Checks a description and wraps its memory without owning it.
    ///
    /// # Safety
    /// The description is true, for the rights asked, while the result lives.
    #[inline]
    pub(super) unsafe fn borrow<D: DlpackImport>(
        self,
        device: &D,
        descriptor: &Descriptor,
    ) -> Result<RawBuffer<D>> {
        self.check(device, descriptor, false)?;
        // SAFETY: the caller's contract; the layout is the one that was imported.
        unsafe {
            let (storage, layout) = self.wrap(device, descriptor)?;
            let storage = self.aligned(device, storage)?;
            Ok(RawBuffer::new(
                Allocation::with_owner(device, storage, Owner::None, self.rights),
                layout,
            ))
        }
    }

    pub(crate) fn copy<D: DlpackImport>(
        self,
        device: &D,
        tensor: &ManagedTensor,
    ) -> Result<RawBuffer<D>> {
        self.check_type(device, &tensor.descriptor)?;
        let reader = Self {
            rights: Rights::ReadOnly,
            ..self
        };
        // SAFETY: the borrow of `tensor` outlasts `source`, whose drop waits for the copy.
        let source = unsafe {
            let (storage, layout) = reader.wrap_managed(device, tensor)?;
            RawBuffer::new(
                Allocation::with_owner(device, storage, Owner::None, reader.rights),
                layout,
            )
        };
        source.to_contiguous()
    }

    #[inline(always)]
    fn check<D: DlpackImport>(
        self,
        device: &D,
        descriptor: &Descriptor,
        read_only: bool,
    ) -> Result<()> {
        self.check_type(device, descriptor)?;
        let writes = self.rights != Rights::ReadOnly;
        let layout = &descriptor.layout;
        let obstacle = if writes && read_only {
            "the tensor is read-only or legacy"
        } else if writes && layout.may_overlap_itself() {
            "the tensor's strides make its elements overlap"
        } else if !layout.is_empty() && descriptor.first_byte() & (self.element.align() - 1) != 0 {
            MISALIGNED
        } else {
            return Ok(());
        };
        Err(self.needs_a_copy::<D>(obstacle))
    }

    /// Checks what a descriptor cannot show: a handle may lie over any address.
    #[inline(always)]
    fn aligned<D: DlpackImport>(self, device: &D, storage: D::Storage) -> Result<D::Storage> {
        match device.alignment(&storage) >= self.element.align() {
            true => Ok(storage),
            false => Err(self.needs_a_copy::<D>(MISALIGNED)),
        }
    }

    #[cold]
    fn needs_a_copy<D>(self, obstacle: &str) -> Error {
        let reason = format_args!("{obstacle}; Buffer::copy_from_dlpack copies it");
        Error::access(self.operation::<D>(), reason)
    }

    #[inline(always)]
    fn check_type<D: DlpackImport>(self, device: &D, descriptor: &Descriptor) -> Result<()> {
        if descriptor.dtype == self.dtype && device.accepts(descriptor.device) {
            return Ok(());
        }
        Err(self.mismatch::<D>(descriptor.dtype, descriptor.device, device.id()))
    }

    /// Says that a tensor of `dtype` on `found` is not this target on `expected`.
    #[cold]
    pub(crate) fn mismatch<D>(
        self,
        dtype: DType,
        found: impl Display,
        expected: impl Display,
    ) -> Error {
        Error::mismatch(
            self.operation::<D>(),
            format_args!("the tensor holds {dtype} on {found}"),
            format_args!("{} on {expected}", self.dtype),
        )
    }

    #[cold]
    fn operation<D>(self) -> String {
        format!(
            "import as {}<{}, {}>",
            self.holder,
            self.dtype,
            short_name::<D>()
        )
    }

    /// # Safety
    /// As [`wrap`](Self::wrap).
    #[inline(always)]
    unsafe fn wrap_managed<D: DlpackImport>(
        self,
        device: &D,
        tensor: &ManagedTensor,
    ) -> Result<(D::Storage, Layout)> {
        if tensor.is_padded() {
            let reason = "each of its lanes is padded to a byte, where a buffer's are packed";
            return Err(Error::unsupported(self.operation::<D>(), reason));
        }
        // SAFETY: the same contract.
        let (storage, layout) = unsafe { self.wrap(device, &tensor.descriptor) }?;
        if let Some(pending) = tensor.pending().filter(|_| !layout.is_empty()) {
            // SAFETY: a storage that is not empty came from `import`.
            unsafe { device.order_after(&storage, &**pending) }?;
        }
        Ok((storage, layout))
    }

    /// # Safety
    /// `check_type` passed, and the description is true while the storage lives.
    #[inline(always)]
    unsafe fn wrap<D: DlpackImport>(
        self,
        device: &D,
        descriptor: &Descriptor,
    ) -> Result<(D::Storage, Layout)> {
        if descriptor.layout.is_empty() {
            let layout = descriptor.layout.clone().with_footprint(self.element);
            return Ok((device.allocate(0)?, layout));
        }
        let (data, layout) = descriptor.origin()?;
        let span = layout.span();
        let memory = ForeignMemory {
            label: descriptor.device,
            data,
            bytes: span.end,
            start: span.start,
            has_gaps: span.len() != layout.byte_len(),
            access: self.rights.access(),
        };
        // SAFETY: the device accepts the label, and the caller keeps the memory valid.
        Ok((
            unsafe { device.import(memory) }?,
            layout.with_footprint(self.element),
        ))
    }
}
