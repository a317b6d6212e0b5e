//! Finds the device type that owns a label: a shipped one, or one that was registered.

use std::any::TypeId;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::backends::cpu::Cpu;
use crate::device::{DeviceId, DeviceType};
use crate::dlpack::NamedDevice;
use crate::error::{Error, Result, short_name};

/// What one layer needs of a device type, as pointers to functions.
pub(crate) trait Entry: Copy + Sync {
    fn of<D: NamedDevice>() -> Self;
}

/// A list that only grows, and so has no lock that a fork could leave held.
pub(crate) struct Table<E> {
    newest: AtomicPtr<Node<E>>,
    shared: PhantomData<E>,
}

struct Node<E> {
    device_type: DeviceType,
    owner: TypeId,
    entry: E,
    older: *mut Self,
}

impl<E: Entry> Table<E> {
    pub(crate) const fn new() -> Self {
        Self {
            newest: AtomicPtr::new(ptr::null_mut()),
            shared: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn get(&self, device_type: DeviceType) -> Option<E> {
        self.owner(self.newest.load(Acquire), device_type)
            .map(|(_, entry)| entry)
    }

    /// As [`get`](Self::get), with the reason for a label that has no owner.
    pub(crate) fn find(&self, id: DeviceId) -> Result<E> {
        self.get(id.device_type()).ok_or_else(|| {
            let reason = match id.device_type() {
                DeviceType::CUDA | DeviceType::CUDA_PINNED | DeviceType::CUDA_MANAGED => {
                    "devbuf was built without its `cuda` feature"
                }
                DeviceType::OPENCL => "devbuf was built without its `opencl` feature",
                _ => "no backend is registered for it; devbuf::register adds an outside crate's",
            };
            Error::unavailable(id, reason)
        })
    }

    pub(crate) fn add<D: NamedDevice>(&self) -> Result<()> {
        loop {
            let older = self.newest.load(Acquire);
            match self.owner(older, D::DEVICE_TYPE) {
                Some((owner, _)) if owner == TypeId::of::<D>() => return Ok(()),
                Some(_) => {
                    let reason = format_args!("another type has the label {}", D::DEVICE_TYPE);
                    return Err(Error::access(
                        format_args!("register {}", short_name::<D>()),
                        reason,
                    ));
                }
                None => {}
            }
            let node = Box::into_raw(Box::new(Node {
                device_type: D::DEVICE_TYPE,
                owner: TypeId::of::<D>(),
                entry: E::of::<D>(),
                older,
            }));
            if (self.newest.compare_exchange(older, node, AcqRel, Acquire)).is_err() {
                // SAFETY: the box was not stored, so it is still ours alone.
                drop(unsafe { Box::from_raw(node) });
            }
        }
    }

    /// `newest` was loaded from this table.
    #[inline]
    fn owner(&self, newest: *mut Node<E>, device_type: DeviceType) -> Option<(TypeId, E)> {
        fn shipped<E: Entry, D: NamedDevice>() -> Option<(TypeId, E)> {
            Some((TypeId::of::<D>(), E::of::<D>()))
        }
        match device_type {
            DeviceType::CPU => shipped::<E, Cpu>(),
            #[cfg(feature = "cuda")]
            DeviceType::CUDA => shipped::<E, crate::cuda::Cuda>(),
            #[cfg(feature = "cuda")]
            DeviceType::CUDA_PINNED => shipped::<E, crate::cuda::CudaPinned>(),
            #[cfg(feature = "cuda")]
            DeviceType::CUDA_MANAGED => shipped::<E, crate::cuda::CudaManaged>(),
            #[cfg(feature = "opencl")]
            DeviceType::OPENCL => shipped::<E, crate::opencl::OpenCl>(),
            _ => (self
                .nodes(newest)
                .find(|node| node.device_type == device_type))
            .map(|node| (node.owner, node.entry)),
        }
    }

    fn nodes(&self, newest: *mut Node<E>) -> impl Iterator<Item = &Node<E>> {
        // SAFETY: `add` stores only boxes, which are never changed or freed.
        let follow = |node: *mut Node<E>| unsafe { node.as_ref() };
        std::iter::successors(follow(newest), move |node| follow(node.older))
    }
}
