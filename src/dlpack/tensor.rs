//! An owned, validated tensor of any device and dtype.

use std::any::Any;
use std::borrow::Borrow;
use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::descriptor::Descriptor;
use super::ffi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use super::producer::{Header, KeepAlive, Kept, produce};
use super::{Flags, Pending, Version};
use crate::buffer::Owner;
use crate::device::DeviceId;
use crate::element::DType;
use crate::error::{Error, Rejected, Result};
use crate::layout::Layout;

/// A doc example that has a `tensor` to work on.
macro_rules! example {
    ($($line:literal),+) => {
        concat!(
            "```\n# use devbuf::prelude::*;\n",
            "let tensor = Buffer::<f32, _>::zeros(&Cpu::new(), &[2, 3])?.into_dlpack()?;\n",
            $($line, "\n",)+
            "# Ok::<(), Error>(())\n```"
        )
    };
}

/// A DLPack tensor that has been validated, and whose deleter runs on drop.
///
/// It can hold, describe and pass on any device and dtype, known to this crate or
/// not, and never reads the data. To use the data, import it with
/// [`SharedBuffer::from_dlpack`](crate::SharedBuffer::from_dlpack).
pub struct ManagedTensor {
    pointer: Pointer,
    pub(super) descriptor: Descriptor,
    version: Version,
    flags: Flags,
    /// Whether its address has been shown, so that code which is not ours may have used the memory.
    pub(super) is_exposed: AtomicBool,
}

// SAFETY: `from_raw`'s caller allows the deleter on any thread, and ours allow it.
unsafe impl Send for ManagedTensor {}
// SAFETY: a shared reference only reads the description.
unsafe impl Sync for ManagedTensor {}

/// The keep-alive of a [`share`](ManagedTensor::share).
struct Share(Arc<ManagedTensor>);

/// The producer's struct, deleted on drop.
enum Pointer {
    Versioned(NonNull<DLManagedTensorVersioned>),
    Legacy(NonNull<DLManagedTensor>),
}

impl ManagedTensor {
    /// Takes over a versioned tensor and validates it.
    ///
    #[doc = example!(
        "// SAFETY: `into_raw` gives the tensor away.",
        "assert_eq!(unsafe { ManagedTensor::from_raw(tensor.into_raw()) }?.shape(), [2, 3]);"
    )]
    ///
    /// # Errors
    /// If the pointer is null, the major version is not 1, or a field is invalid.
    /// The deleter has then been called.
    ///
    /// # Safety
    /// `tensor` is null or points to a live tensor that the caller owns, and:
    /// - its deleter may be called on any thread;
    /// - its `shape` and `strides` are null or hold `ndim` values;
    /// - if its description is valid, it is true until the deleter is called, and
    ///   the elements are initialised;
    /// - work that writes the elements is complete, or ordered before the stream of
    ///   the device that imports it;
    /// - nothing else writes the elements while Rust reads them, and with
    ///   [`Flags::IS_COPIED`] nothing else uses them at all.
    #[inline(always)]
    pub unsafe fn from_raw(tensor: *mut DLManagedTensorVersioned) -> Result<Self> {
        let pointer = Pointer::Versioned(NonNull::new(tensor).ok_or_else(null_tensor)?);
        // SAFETY: every version starts with this field; the rest may not exist yet.
        let version = unsafe { (*tensor).version };
        if version.major != Version::CURRENT.major {
            return Err(Error::descriptor("version", version, "major version 1"));
        }
        // SAFETY: the struct has the layout of version 1, and the caller vouches for its arrays.
        let (flags, descriptor) =
            unsafe { ((*tensor).flags, Descriptor::read(&(*tensor).dl_tensor)?) };
        Ok(Self {
            pointer,
            is_exposed: true.into(),
            descriptor,
            version,
            flags,
        })
    }

    /// Takes over a legacy tensor and validates it. It has no flags to say that it
    /// may be written, so it counts as read-only.
    ///
    #[doc = example!(
        "// SAFETY: `into_raw_legacy` gives the tensor away.",
        "assert!(unsafe { ManagedTensor::from_raw_legacy(tensor.into_raw_legacy()?) }?.is_legacy());"
    )]
    ///
    /// # Errors
    /// As [`from_raw`](Self::from_raw).
    ///
    /// # Safety
    /// As [`from_raw`](Self::from_raw).
    pub unsafe fn from_raw_legacy(tensor: *mut DLManagedTensor) -> Result<Self> {
        let pointer = Pointer::Legacy(NonNull::new(tensor).ok_or_else(null_tensor)?);
        // SAFETY: the struct is live, and the caller vouches for its arrays.
        let descriptor = unsafe { Descriptor::read(&(*tensor).dl_tensor) }?;
        Ok(Self {
            pointer,
            is_exposed: true.into(),
            descriptor,
            version: Version::LEGACY,
            flags: Flags::READ_ONLY,
        })
    }

    /// A borrowed layout is copied last, so that the copy is optimised away when the tensor goes
    /// straight to `into_raw`.
    ///
    /// # Safety
    /// `descriptor` and `flags` are true, as `from_raw` requires, while `keep_alive` lives.
    #[inline(always)]
    pub(super) unsafe fn new<L: Borrow<Layout>>(
        descriptor: Descriptor<L>,
        version: Version,
        flags: Flags,
        pending: Option<Arc<dyn Pending>>,
        keep_alive: impl KeepAlive,
    ) -> Self
    where
        Descriptor: From<Descriptor<L>>,
    {
        let pointer = Pointer::Versioned(produce(&descriptor, version, flags, pending, keep_alive));
        Self {
            pointer,
            is_exposed: false.into(),
            descriptor: descriptor.into(),
            version,
            flags,
        }
    }

    /// Gives the tensor to a consumer, who must call its deleter once.
    ///
    /// A versioned tensor goes on untouched. A legacy one is wrapped, read-only.
    ///
    #[doc = example!(
        "// SAFETY: `into_raw` gives the tensor away.",
        "assert_eq!(unsafe { ManagedTensor::from_raw(tensor.into_raw()) }?.shape(), [2, 3]);"
    )]
    #[inline(always)]
    #[must_use = "the tensor leaks unless its deleter is called"]
    pub fn into_raw(self) -> *mut DLManagedTensorVersioned {
        match self.pointer {
            Pointer::Versioned(tensor) => {
                std::mem::forget(self.pointer);
                tensor.as_ptr()
            }
            Pointer::Legacy(_) => self.wrapped().as_ptr(),
        }
    }

    /// Gives the tensor to a consumer from before DLPack 1.0, who must call its
    /// deleter once.
    ///
    #[doc = example!(
        "// SAFETY: `into_raw_legacy` gives the tensor away.",
        "assert!(unsafe { ManagedTensor::from_raw_legacy(tensor.into_raw_legacy()?) }?.is_legacy());"
    )]
    ///
    /// # Errors
    /// Hands the tensor back if it is flagged read-only or padded, which a legacy
    /// tensor cannot say.
    pub fn into_raw_legacy(self) -> Result<*mut DLManagedTensor, Rejected<Self>> {
        let legacy = self.into_legacy()?;
        match *ManuallyDrop::new(legacy.pointer) {
            Pointer::Legacy(tensor) => Ok(tensor.as_ptr()),
            Pointer::Versioned(_) => unreachable!("just converted"),
        }
    }

    pub(crate) fn into_legacy(self) -> Result<Self, Rejected<Self>> {
        if self.is_legacy() {
            return Ok(self);
        }
        if self.is_read_only() || self.is_padded() {
            let reason = "it is flagged read-only or padded, and legacy tensors have no flags";
            return Err(Rejected::new(
                self,
                Error::unsupported("make a legacy tensor", reason),
            ));
        }
        let (descriptor, is_exposed) = (self.descriptor.clone(), self.is_exposed.load(Relaxed));
        let ours = match self.header() {
            Some(_) => self.into_raw(),
            None => self.wrapped().as_ptr(),
        };
        // SAFETY: either way `ours` starts a block from `produce`, which we own.
        let pointer =
            Pointer::Legacy(unsafe { Header::into_legacy(NonNull::new_unchecked(ours).cast()) });
        Ok(Self {
            pointer,
            is_exposed: is_exposed.into(),
            descriptor,
            version: Version::LEGACY,
            flags: Flags::READ_ONLY,
        })
    }

    /// A tensor of ours that describes the same memory and owns this one.
    #[cold]
    fn wrapped(self) -> NonNull<DLManagedTensorVersioned> {
        let (descriptor, pending) = (self.descriptor.clone(), self.pending().cloned());
        produce(
            &descriptor,
            Version::CURRENT,
            self.flags,
            pending,
            Kept(self.into_owner()),
        )
    }

    /// Another tensor over the same memory, read-only, that holds a count of this one.
    pub(crate) fn share(self: &Arc<Self>, version: Version) -> Self {
        let flags = Flags(self.flags.0 & !Flags::IS_COPIED.0) | Flags::READ_ONLY;
        let (descriptor, pending) = (self.descriptor.clone(), self.pending().cloned());
        let count = Kept(Share(Arc::clone(self)));
        // SAFETY: the description is this tensor's, which the count keeps alive and unwritten.
        unsafe { Self::new(descriptor, version, flags, pending, count) }
    }

    /// What this tensor is a [`share`](Self::share) of, if that can take its place.
    pub(crate) fn shared_from(&mut self) -> Option<Arc<Self>> {
        // SAFETY: the tensor keeps its keep-alive, which `&mut self` has to itself.
        let Share(first) = unsafe { self.contents()?.as_ref() };
        let is_alike =
            first.descriptor == self.descriptor && first.flags == self.flags && !first.is_legacy();
        is_alike.then(|| Arc::clone(first))
    }

    /// A versioned tensor over the same memory, under `flags`, that owns what `hold`
    /// makes of this one.
    ///
    /// # Safety
    /// That value keeps the memory valid, and `flags` are true of it.
    #[cfg(feature = "python")]
    #[inline(always)]
    pub(crate) unsafe fn rewrap<K: Send + 'static>(
        self,
        flags: Flags,
        hold: impl FnOnce(Self) -> K,
    ) -> Self {
        let (descriptor, pending) = (self.descriptor.clone(), self.pending().cloned());
        let version = if self.is_legacy() {
            Version::CURRENT
        } else {
            self.version
        };
        // SAFETY: the caller's contract.
        unsafe { Self::new(descriptor, version, flags, pending, Kept(hold(self))) }
    }

    #[cfg(feature = "python")]
    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.descriptor.layout
    }

    /// Keeps only the duty to call the deleter.
    #[inline]
    pub(super) fn into_owner(self) -> Owner {
        self.into_parts().0
    }

    /// Calls the deleter, and keeps the layout.
    #[inline(always)]
    pub(super) fn into_layout(self) -> Layout {
        self.descriptor.layout
    }

    /// Keeps the duty to call the deleter, and the layout.
    #[inline(always)]
    pub(super) fn into_parts(self) -> (Owner, Layout) {
        // SAFETY: each function rebuilds the pointer that is forgotten here, and so
        // deletes it once; the deleter may run on any thread.
        let owner = unsafe {
            match *ManuallyDrop::new(self.pointer) {
                Pointer::Versioned(tensor) => Owner::foreign(tensor.cast(), |tensor| {
                    drop(Pointer::Versioned(tensor.cast()))
                }),
                Pointer::Legacy(tensor) => {
                    Owner::foreign(tensor.cast(), |tensor| drop(Pointer::Legacy(tensor.cast())))
                }
            }
        };
        (owner, self.descriptor.layout)
    }

    #[inline]
    fn header(&self) -> Option<NonNull<Header>> {
        // SAFETY: the struct lives as long as `self`.
        unsafe {
            match self.pointer {
                Pointer::Versioned(tensor) => Header::of_versioned(tensor),
                Pointer::Legacy(tensor) => Header::of_legacy(tensor),
            }
        }
    }

    /// What the tensor holds, if we made it and that is a `V`.
    #[inline(always)]
    pub(super) fn contents<V: Any>(&mut self) -> Option<NonNull<V>> {
        // SAFETY: we own the block, and `&mut self` keeps others from it.
        unsafe { Header::contents(self.header()?) }
    }

    /// The work that must finish before the data is complete, if we exported it.
    #[inline]
    pub(crate) fn pending(&self) -> Option<&Arc<dyn Pending>> {
        // SAFETY: the block lives as long as `self`.
        unsafe { Header::pending(self.header()?) }
    }

    /// Where the memory is, as the producer labelled it.
    ///
    #[doc = example!("assert_eq!(tensor.device(), DeviceId::CPU);")]
    #[inline]
    pub fn device(&self) -> DeviceId {
        self.descriptor.device
    }

    /// The element type.
    ///
    #[doc = example!("assert_eq!(tensor.dtype(), f32::DTYPE);")]
    #[inline]
    pub fn dtype(&self) -> DType {
        self.descriptor.dtype
    }

    /// The length of each axis.
    ///
    #[doc = example!("assert_eq!(tensor.shape(), [2, 3]);")]
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.descriptor.layout.shape()
    }

    /// The step along each axis in elements, normalised as in
    /// [`Layout`](crate::device::Layout).
    ///
    #[doc = example!("assert_eq!(tensor.strides(), [3, 1]);")]
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.descriptor.layout.strides()
    }

    /// Whether the elements follow each other in row-major order with no gaps.
    ///
    #[doc = example!("assert!(tensor.is_contiguous());")]
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.descriptor.layout.is_contiguous()
    }

    /// The address or handle. It means nothing if the tensor is empty.
    ///
    #[doc = example!("assert!(tensor.data().cast::<f32>().is_aligned());")]
    #[doc(alias = "data_ptr")]
    #[inline]
    pub fn data(&self) -> *mut c_void {
        self.is_exposed.store(true, Relaxed);
        self.place()
    }

    /// [`data`](Self::data), for code that queues no work there which a storage does not know of.
    #[inline]
    pub(crate) fn place(&self) -> *mut c_void {
        self.descriptor.data
    }

    /// Bytes from [`data`](Self::data) to the first element.
    ///
    #[doc = example!("assert_eq!(tensor.byte_offset(), 0);")]
    #[inline]
    pub fn byte_offset(&self) -> usize {
        self.descriptor.byte_offset
    }

    /// The producer's version, or [`Version::LEGACY`].
    ///
    #[doc = example!("assert_eq!(tensor.version().major, 1);")]
    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    /// Whether this is a `DLManagedTensor`, from before versions and flags.
    ///
    #[doc = example!("assert!(!tensor.is_legacy());")]
    #[inline]
    pub fn is_legacy(&self) -> bool {
        matches!(self.pointer, Pointer::Legacy(_))
    }

    /// The producer's flags, or [`Flags::READ_ONLY`] for a legacy tensor.
    ///
    #[doc = example!("assert_eq!(tensor.flags(), devbuf::dlpack::Flags::IS_COPIED);")]
    #[inline]
    pub fn flags(&self) -> Flags {
        self.flags
    }

    /// Whether the consumer must not write.
    ///
    #[doc = example!("assert!(!tensor.is_read_only());")]
    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.flags.contains(Flags::READ_ONLY)
    }

    /// Whether each lane of fewer than 8 bits takes a whole byte.
    #[inline]
    pub(crate) fn is_padded(&self) -> bool {
        self.flags.contains(Flags::IS_SUBBYTE_TYPE_PADDED) && self.dtype().bits() < 8
    }

    /// Whether it may be written with nobody the wiser.
    pub(crate) fn is_ours_alone(&self) -> bool {
        self.flags.contains(Flags::IS_COPIED)
            && !self.is_read_only()
            && !self.descriptor.layout.may_overlap_itself()
    }

    /// The producer's own description, for a C function that borrows one.
    ///
    #[doc = example!("assert_eq!(tensor.as_dl_tensor().ndim, 2);")]
    #[inline]
    pub fn as_dl_tensor(&self) -> &DLTensor {
        self.is_exposed.store(true, Relaxed);
        // SAFETY: the struct lives as long as `self`.
        unsafe {
            match self.pointer {
                Pointer::Versioned(tensor) => &tensor.as_ref().dl_tensor,
                Pointer::Legacy(tensor) => &tensor.as_ref().dl_tensor,
            }
        }
    }
}

impl Drop for Pointer {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: we own the tensor, and `deleter` has its place in every major version.
        unsafe {
            match *self {
                Self::Versioned(tensor) => {
                    if let Some(deleter) = (*tensor.as_ptr()).deleter {
                        deleter(tensor.as_ptr());
                    }
                }
                Self::Legacy(tensor) => {
                    if let Some(deleter) = (*tensor.as_ptr()).deleter {
                        deleter(tensor.as_ptr());
                    }
                }
            }
        }
    }
}

impl fmt::Debug for ManagedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagedTensor")
            .field("dtype", &self.dtype())
            .field("device", &self.device())
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .field("version", &format_args!("{}", self.version))
            .field("flags", &self.flags)
            .finish()
    }
}

#[cold]
fn null_tensor() -> Error {
    Error::invalid("take a DLPack tensor", "the pointer is null", "a tensor")
}
