//! Finds the device type that a label or a name stands for: a shipped one, or one that was registered.

use std::any::TypeId;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::backends::cpu::Cpu;
use crate::device::DeviceType;
use crate::dlpack::NamedDevice;
use crate::error::{Error, Result, short_name};

/// What one layer needs of a device type, as pointers to functions.
pub(crate) trait Entry: Sized + 'static {
    fn of<D: NamedDevice>() -> Self;
}

pub(crate) struct Row<E> {
    pub(crate) device_type: DeviceType,
    /// `None` for the type that owns the label.
    pub(crate) name: Option<&'static str>,
    pub(crate) type_id: fn() -> TypeId,
    pub(crate) entry: fn() -> E,
}

impl<E: Entry> Row<E> {
    /// In the order that `auto` tries them.
    const SHIPPED: &[Self] = &[
        Self::of::<Cpu>(),
        #[cfg(feature = "cuda")]
        Self::of::<crate::cuda::Cuda>(),
        #[cfg(feature = "cuda")]
        Self::of::<crate::cuda::CudaPinned>(),
        #[cfg(feature = "cuda")]
        Self::of::<crate::cuda::CudaManaged>(),
        #[cfg(feature = "opencl")]
        Self::of::<crate::opencl::OpenCl>(),
        #[cfg(feature = "opencl")]
        Self::of::<crate::opencl::OpenClSvm>(),
    ];

    const fn of<D: NamedDevice>() -> Self {
        Self {
            device_type: D::DEVICE_TYPE,
            name: D::NAME,
            type_id: TypeId::of::<D>,
            entry: E::of::<D>,
        }
    }

    fn clashes_with(&self, other: &Self) -> bool {
        self.name == other.name && (self.name.is_some() || self.device_type == other.device_type)
    }
}

/// A list that only grows, and so has no lock that a fork could leave held.
pub(crate) struct Table<E>(AtomicPtr<(Row<E>, Table<E>)>);

impl<E: Entry> Table<E> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline]
    pub(crate) fn rows(&self) -> impl Iterator<Item = &Row<E>> {
        let registered = std::iter::successors(self.first(), |(_, rest)| rest.first());
        Row::SHIPPED.iter().chain(registered.map(|(row, _)| row))
    }

    fn first(&self) -> Option<&(Row<E>, Self)> {
        // SAFETY: `add` stores only boxes, which are never freed.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// The entry of the type that owns a label.
    #[inline]
    pub(crate) fn get(&self, device_type: DeviceType) -> Option<E> {
        let owner = self
            .rows()
            .find(|row| row.device_type == device_type && row.name.is_none());
        owner.map(|row| (row.entry)())
    }

    pub(crate) fn add<D: NamedDevice>(&self) -> Result<()> {
        loop {
            // The end is found first, so that a row that comes after the search makes the swap fail.
            let (row, mut end) = (Row::of::<D>(), self);
            while let Some((_, rest)) = end.first() {
                end = rest;
            }
            match self.rows().find(|other| other.clashes_with(&row)) {
                Some(other) if (other.type_id)() == TypeId::of::<D>() => return Ok(()),
                Some(_) => {
                    let name = D::NAME.map_or(D::DEVICE_TYPE.to_string(), Into::into);
                    let operation = format!("register {}", short_name::<D>());
                    return Err(Error::access(
                        operation,
                        format_args!("another type has the name {name}"),
                    ));
                }
                None => {}
            }
            let node = Box::into_raw(Box::new((row, Self::new())));
            if (end
                .0
                .compare_exchange(ptr::null_mut(), node, AcqRel, Acquire))
            .is_err()
            {
                // SAFETY: the box was not stored, so it is still ours alone.
                drop(unsafe { Box::from_raw(node) });
            }
        }
    }
}
