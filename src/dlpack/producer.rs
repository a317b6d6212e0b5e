//! The one heap block behind each tensor that this crate makes.

use std::any::{Any, TypeId};
use std::borrow::Borrow;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::descriptor::Descriptor;
use super::ffi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use super::{Flags, Pending, Version};
use crate::buffer::Owner;
use crate::layout::{INLINE_RANK, Layout};

/// What a tensor holds until its deleter runs.
pub(super) trait KeepAlive: Send + 'static {
    /// Whether its drop may lead straight to another deleter, and that one to the next.
    const MAY_HOLD_A_TENSOR: bool;

    /// What an importer may recognise.
    fn contents(&mut self) -> &mut dyn Any;
}

/// Any value as a [`KeepAlive`].
pub(super) struct Kept<V>(pub(super) V);

impl<V: Send + 'static> KeepAlive for Kept<V> {
    const MAY_HOLD_A_TENSOR: bool = true;

    fn contents(&mut self) -> &mut dyn Any {
        &mut self.0
    }
}

/// The part of a block that does not depend on its keep-alive's type.
#[repr(C)]
pub(super) struct Header {
    // First, so that its address is the block's.
    versioned: DLManagedTensorVersioned,
    /// Filled in on request, so that a legacy export needs no second block.
    legacy: MaybeUninit<DLManagedTensor>,
    /// The shape and then the strides, unless they are too many and so `spilled`.
    inline: MaybeUninit<[i64; 2 * INLINE_RANK]>,
    spilled: Option<Box<[i64]>>,
    pending: Option<Arc<dyn Pending>>,
    delete: unsafe fn(NonNull<()>),
    /// What the keep-alive shows of itself, if that is of this type. As C's, it cannot unwind.
    contents: unsafe extern "C" fn(NonNull<()>, &TypeId) -> Option<NonNull<()>>,
}

#[repr(C)]
struct Produced<K> {
    header: Header,
    keep_alive: K,
}

// A function can have several addresses, but a static holds one. Comparing
// deleters with these recognises our own tensors.
static DELETE_VERSIONED: unsafe extern "C" fn(*mut DLManagedTensorVersioned) = delete_versioned;
static DELETE_LEGACY: unsafe extern "C" fn(*mut DLManagedTensor) = delete_legacy;

/// Makes a tensor whose deleter drops `keep_alive`.
#[inline(always)]
pub(super) fn produce<K: KeepAlive>(
    descriptor: &Descriptor<impl Borrow<Layout>>,
    version: Version,
    flags: Flags,
    pending: Option<Arc<dyn Pending>>,
    keep_alive: K,
) -> NonNull<DLManagedTensorVersioned> {
    let block = NonNull::from(Box::leak(Box::<Produced<K>>::new_uninit())).cast::<Produced<K>>();
    let header = block.cast::<Header>().as_ptr();
    let layout = descriptor.layout.borrow();
    let rank = layout.rank();
    // SAFETY: the block is ours, and is reached only through raw pointers, so those that point
    // into it stay valid. Every field that must be is written, in place, as a copy from the
    // stack would cost a third of the export. Either array has two values for each axis.
    unsafe {
        (&raw mut (*block.as_ptr()).keep_alive).write(keep_alive);
        (&raw mut (*header).pending).write(pending);
        (&raw mut (*header).delete).write(Produced::<K>::delete);
        (&raw mut (*header).contents).write(Produced::<K>::contents);
        (&raw mut (*header).spilled).write(None);
        let (shape, strides) = if layout.is_inline() {
            let shape = (&raw mut (*header).inline).cast::<i64>();
            let strides = shape.add(INLINE_RANK);
            // A fixed count, so that the loop is unrolled.
            for axis in 0..INLINE_RANK {
                if let (Some(&len), Some(&stride)) =
                    (layout.shape().get(axis), layout.strides().get(axis))
                {
                    shape.add(axis).write(len as i64);
                    strides.add(axis).write(stride as i64);
                }
            }
            (shape, strides)
        } else {
            let shape = (*header).spilled.insert(all_axes(layout)).as_mut_ptr();
            (shape, shape.add(rank))
        };
        (&raw mut (*header).versioned).write(DLManagedTensorVersioned {
            version,
            manager_ctx: header.cast(),
            deleter: Some(DELETE_VERSIONED),
            flags,
            dl_tensor: DLTensor {
                data: descriptor.data,
                device: descriptor.device,
                ndim: rank as i32,
                dtype: descriptor.dtype,
                shape,
                strides,
                byte_offset: descriptor.byte_offset as u64,
            },
        });
    }
    block.cast()
}

/// The shape and then the strides.
#[cold]
fn all_axes(layout: &Layout) -> Box<[i64]> {
    let shape = layout.shape().iter().map(|&len| len as i64);
    shape
        .chain(layout.strides().iter().map(|&stride| stride as i64))
        .collect()
}

impl Header {
    /// The block behind `tensor`, if this copy of the crate made it.
    ///
    /// # Safety
    /// `tensor` is live.
    #[inline]
    pub(super) unsafe fn of_versioned(
        tensor: NonNull<DLManagedTensorVersioned>,
    ) -> Option<NonNull<Self>> {
        // SAFETY: the caller's contract.
        let deleter = unsafe { tensor.as_ref() }.deleter?;
        ptr::fn_addr_eq(deleter, DELETE_VERSIONED).then(|| tensor.cast())
    }

    /// # Safety
    /// As [`of_versioned`](Self::of_versioned).
    #[inline]
    pub(super) unsafe fn of_legacy(tensor: NonNull<DLManagedTensor>) -> Option<NonNull<Self>> {
        // SAFETY: the caller's contract.
        let tensor = unsafe { tensor.as_ref() };
        let is_ours = ptr::fn_addr_eq(tensor.deleter?, DELETE_LEGACY);
        NonNull::new(tensor.manager_ctx.cast()).filter(|_| is_ours)
    }

    /// # Safety
    /// `header` stays live for `'a`.
    #[inline]
    pub(super) unsafe fn pending<'a>(header: NonNull<Self>) -> Option<&'a Arc<dyn Pending>> {
        // SAFETY: the caller's contract; the field never changes.
        unsafe { (*header.as_ptr()).pending.as_ref() }
    }

    /// What the keep-alive shows of itself, if that is a `V`.
    ///
    /// # Safety
    /// The caller owns the block, and nothing else is using its keep-alive.
    #[inline]
    pub(super) unsafe fn contents<V: Any>(header: NonNull<Self>) -> Option<NonNull<V>> {
        // SAFETY: the caller's contract, and the block's function matches its type.
        unsafe { ((*header.as_ptr()).contents)(header.cast(), &TypeId::of::<V>()) }
            .map(NonNull::cast)
    }

    /// The same block as a legacy tensor, which takes over its deletion.
    ///
    /// # Safety
    /// The caller owns the block.
    pub(super) unsafe fn into_legacy(header: NonNull<Self>) -> NonNull<DLManagedTensor> {
        let header = header.as_ptr();
        // SAFETY: the block is live and the caller's alone.
        unsafe {
            let legacy = (&raw mut (*header).legacy).cast::<DLManagedTensor>();
            legacy.write(DLManagedTensor {
                dl_tensor: (*header).versioned.dl_tensor,
                manager_ctx: header.cast(),
                deleter: Some(DELETE_LEGACY),
            });
            NonNull::new_unchecked(legacy)
        }
    }
}

impl<K: KeepAlive> Produced<K> {
    /// # Safety
    /// `block` is a `Self` whose keep-alive nothing else is using.
    unsafe extern "C" fn contents(block: NonNull<()>, wanted: &TypeId) -> Option<NonNull<()>> {
        // SAFETY: the caller's contract.
        let contents = unsafe { &mut (*block.cast::<Self>().as_ptr()).keep_alive }.contents();
        ((*contents).type_id() == *wanted).then(|| NonNull::from(contents).cast())
    }

    /// # Safety
    /// As [`free`](Self::free).
    unsafe fn delete(block: NonNull<()>) {
        // SAFETY: the same contract. An owner bounds the recursion.
        unsafe {
            match K::MAY_HOLD_A_TENSOR {
                true => drop(Owner::foreign(block, Self::free)),
                false => Self::free(block),
            }
        }
    }

    /// # Safety
    /// `block` is a `Self` that is not used again.
    #[inline]
    unsafe fn free(block: NonNull<()>) {
        // SAFETY: `produce` leaked this box.
        let block = unsafe { Box::from_raw(block.cast::<Self>().as_ptr()) };
        // A keep-alive that panics must not unwind into C, and nor must the panic's payload.
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(block))) {
            std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
        }
    }
}

/// # Safety
/// `tensor` is null, or came from `produce` and is not used again.
unsafe extern "C" fn delete_versioned(tensor: *mut DLManagedTensorVersioned) {
    if let Some(header) = NonNull::new(tensor.cast::<Header>()) {
        // SAFETY: the tensor starts its block, whose `delete` matches its type.
        unsafe { ((*header.as_ptr()).delete)(header.cast()) }
    }
}

/// # Safety
/// `tensor` is null, or came from `Header::into_legacy` and is not used again.
unsafe extern "C" fn delete_legacy(tensor: *mut DLManagedTensor) {
    if !tensor.is_null() {
        // SAFETY: its context is the block that it lives in.
        unsafe { delete_versioned((*tensor).manager_ctx.cast()) }
    }
}
