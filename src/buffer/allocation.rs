//! Who owns a block of memory, and what may be done with it.

use std::fmt;
use std::hint::unreachable_unchecked;
use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicIsize, Ordering};

use super::{Handle, Owner};
use crate::device::{Access, Device, DeviceType};
use crate::error::Result;
use crate::layout::Layout;

/// What this side may do with an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rights {
    /// Others hold it, and nobody writes.
    ReadOnly,
    /// Writable for now, but its lender sees it again.
    Lent,
    /// Writable, and nobody else can reach it.
    Owned,
}

impl Rights {
    #[inline]
    pub(crate) fn access(self) -> Access {
        match self {
            Self::ReadOnly => Access::Read,
            Self::Lent | Self::Owned => Access::Write,
        }
    }
}

enum Backing<D: Device> {
    Own(D::Storage),
    /// Another allocation's storage, under this one's device value and rights.
    Shared {
        origin: Handle<D>,
        /// The last of the origins, whose storage is its own.
        root: Root<D>,
        separate: Option<Separate<D>>,
    },
}

/// It spares each use of a storage a walk, which the compiler could not leave out.
struct Root<D: Device>(NonNull<Allocation<D>>);

// SAFETY: it stands for a `&Allocation`, which is `Send` and `Sync`.
unsafe impl<D: Device> Send for Root<D> {}
// SAFETY: as above.
unsafe impl<D: Device> Sync for Root<D> {}

/// Makes a second storage over a layout's memory, its layout there, and what keeps it valid.
type Separate<D> = fn(&Allocation<D>, &Layout) -> Result<(<D as Device>::Storage, Layout, Owner)>;

/// A device's storage together with whatever keeps it alive: a [`Buffer`](super::Buffer)
/// without its element type and layout.
///
/// Backends use it, with [`Buffer::from_parts`](super::Buffer::from_parts) and
/// [`Buffer::into_parts`](super::Buffer::into_parts), to bring in and hand out
/// native memory.
pub struct Allocation<D: Device> {
    // Dropped in this order: the storage waits for queued work before its owner lets go.
    backing: Backing<D>,
    pub(crate) owner: Owner,
    device: D,
    pub(crate) rights: Rights,
    /// The live exports of an own storage, unless it is the CPU's.
    consumers: AtomicIsize,
}

impl<D: Device> Allocation<D> {
    /// Pairs a storage with its device.
    #[inline]
    pub fn new(device: &D, storage: D::Storage) -> Self {
        Self::with_owner(device, storage, Owner::None, Rights::Owned)
    }

    #[inline]
    pub(crate) fn with_owner(
        device: &D,
        storage: D::Storage,
        owner: Owner,
        rights: Rights,
    ) -> Self {
        Self::backed_by(Backing::Own(storage), device, owner, rights)
    }

    /// Uses `origin`'s storage. One that can be written needs a way to `separate` from it.
    #[inline]
    pub(crate) fn sharing(
        device: &D,
        origin: Handle<D>,
        owner: Owner,
        rights: Rights,
        separate: Option<Separate<D>>,
    ) -> Self {
        let root = Root(NonNull::from(origin.root().0));
        let backing = Backing::Shared {
            origin,
            root,
            separate,
        };
        Self::backed_by(backing, device, owner, rights)
    }

    /// Reads `origin`'s storage. If `origin` only does the same, it is not held.
    #[inline]
    pub(crate) fn reading(device: &D, origin: Handle<D>) -> Self {
        let origin = match (&origin.backing, &origin.owner, origin.rights) {
            (Backing::Shared { origin: first, .. }, Owner::None, Rights::ReadOnly) => first.clone(),
            _ => origin,
        };
        Self::sharing(device, origin, Owner::None, Rights::ReadOnly, None)
    }

    #[inline]
    fn backed_by(backing: Backing<D>, device: &D, owner: Owner, rights: Rights) -> Self {
        Self {
            backing,
            owner,
            device: device.clone(),
            rights,
            consumers: AtomicIsize::new(0),
        }
    }

    /// Holds `value` until the storage has been dropped.
    pub fn keep_alive(mut self, value: impl Send + 'static) -> Self {
        self.owner = Owner::Value(match self.owner {
            Owner::None => Box::new(value),
            earlier => Box::new((earlier, value)),
        });
        self
    }

    /// The device value that work on this memory is queued on.
    #[inline]
    pub fn device(&self) -> &D {
        &self.device
    }

    /// The memory.
    #[inline]
    pub fn storage(&self) -> &D::Storage {
        self.root().1
    }

    /// The memory, exclusively.
    ///
    /// # Panics
    /// If Python lent the memory, and its device had failed when the buffer was taken apart.
    #[inline]
    pub fn storage_mut(&mut self) -> &mut D::Storage {
        match &mut self.backing {
            Backing::Own(storage) => storage,
            Backing::Shared { .. } => {
                panic!("{} failed while its memory was lent", self.device.id())
            }
        }
    }

    /// Whether the storage is another allocation's.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self.backing, Backing::Shared { .. })
    }

    /// The allocation whose storage this is, and that storage.
    #[inline]
    fn root(&self) -> (&Self, &D::Storage) {
        let root = match &self.backing {
            Backing::Own(_) => self,
            // SAFETY: the origin holds a count of it, so it lives and nobody changes it.
            Backing::Shared { root, .. } => unsafe { root.0.as_ref() },
        };
        match &root.backing {
            Backing::Own(storage) => (root, storage),
            // SAFETY: `sharing` took the root from this function.
            Backing::Shared { .. } => unsafe { unreachable_unchecked() },
        }
    }

    /// This allocation, and then each one that the storage came through.
    #[cfg(feature = "python")]
    pub(crate) fn lenders(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |allocation| match &allocation.backing {
            Backing::Own(_) => None,
            Backing::Shared { origin, .. } => Some(&**origin),
        })
    }

    #[inline]
    pub(crate) fn count_consumers(&self, change: isize) {
        if D::DEVICE_TYPE != DeviceType::CPU {
            self.root().0.consumers.fetch_add(change, Ordering::Relaxed);
        }
    }

    /// Whether code that does not go through the storage may be able to reach the memory.
    #[cfg(feature = "python")]
    pub(crate) fn is_seen_by_others(&self) -> bool {
        let (root, _) = self.root();
        D::DEVICE_TYPE == DeviceType::CPU
            || root.rights != Rights::Owned
            || !matches!(root.owner, Owner::None)
            || root.consumers.load(Ordering::Relaxed) > 0
    }

    /// Gives a shared storage's place to one of its own, which a backend may change.
    pub(super) fn separate(&mut self, layout: &mut Layout) {
        if let Backing::Shared {
            separate: Some(separate),
            ..
        } = self.backing
            && let Ok((storage, moved, owner)) = separate(self, layout)
        {
            let earlier = mem::replace(&mut self.owner, Owner::None);
            self.owner = Owner::Value(Box::new((owner, earlier)));
            (self.backing, *layout) = (Backing::Own(storage), moved);
        }
    }

    /// For the importer of a tensor that held this, whose `device` is of the storage's context.
    #[inline]
    pub(crate) fn reassign(&mut self, device: &D, rights: Rights) {
        (self.device, self.rights) = (device.clone(), rights);
        // An import never gives its storage to another library, wherever the tensor came from.
        if let Owner::None = self.owner {
            self.owner = Owner::Value(Box::new(()));
        }
    }

    /// Whether nobody outside this crate's buffers can reach the memory. False for
    /// memory that Python lent to a function.
    pub fn is_exclusive(&self) -> bool {
        self.rights == Rights::Owned
    }

    /// Makes it [exclusive](Self::is_exclusive) only if `is_exclusive`. Call it with that of any other
    /// allocation whose memory this one uses, so that an export does not claim what was only lent.
    pub fn exclusive_if(mut self, is_exclusive: bool) -> Self {
        if !is_exclusive && self.rights == Rights::Owned {
            self.rights = Rights::Lent;
        }
        self
    }

    /// Queues later work on `device`. [`Buffer::from_parts`](super::Buffer::from_parts)
    /// requires it to be of the storage's context.
    pub fn with_device(mut self, device: &D) -> Self {
        self.device = device.clone();
        self
    }

    /// Takes the storage out.
    ///
    /// # Errors
    /// Hands the allocation back if another value keeps the memory alive, as for
    /// an import.
    pub fn into_storage(self) -> Result<D::Storage, Self> {
        match (self.backing, &self.owner) {
            (Backing::Own(storage), Owner::None) => Ok(storage),
            (backing, _) => Err(Self { backing, ..self }),
        }
    }

    #[inline]
    pub(super) fn reset_mappings(&mut self) {
        if let Backing::Own(storage) = &mut self.backing {
            self.device.reset_mappings(storage);
        }
    }
}

impl<D: Device> fmt::Debug for Allocation<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocation")
            .field("device", &self.device.id())
            .finish_non_exhaustive()
    }
}
