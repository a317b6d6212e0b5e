//! Who is using a root: a `cl_mem` with its sub-buffers, however often they were imported.
//!
//! OpenCL lets a device read a root while any part of it is mapped for reading, and nothing
//! else. So a mapping ends with its last holder, and meanwhile refuses what conflicts with it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use super::command::History;
use super::fork;
use super::mapping::{MAP, Mapping};
use crate::device::Access;
use crate::error::{Error, Result};

/// The roots that foreign code has seen, by handle, so that an import can find its own.
static PUBLISHED: Mutex<BTreeMap<usize, Weak<Root>>> = Mutex::new(BTreeMap::new());

/// It is dropped before its members release the `cl_mem`, so no other object has its handle.
#[derive(Default)]
pub(super) struct Root {
    usage: Mutex<Usage>,
    handle: OnceLock<usize>,
}

impl Root {
    /// The root that was published under `handle`, which is this one unless another was first.
    pub(super) fn publish(self: &Arc<Self>, handle: usize) -> Result<Arc<Self>> {
        let mut published = fork::lock(&PUBLISHED)?;
        Ok(
            (published.get(&handle).and_then(Weak::upgrade)).unwrap_or_else(|| {
                published.insert(*self.handle.get_or_init(|| handle), Arc::downgrade(self));
                self.clone()
            }),
        )
    }

    #[inline]
    pub(super) fn lock(&self) -> Result<MutexGuard<'_, Usage>> {
        fork::lock(&self.usage)
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        // An import may have published a successor since the last member left.
        if let Some(handle) = self.handle.get()
            && let Ok(mut published) = fork::lock(&PUBLISHED)
            && (published.get(handle)).is_some_and(|root| root.strong_count() == 0)
        {
            published.remove(handle);
        }
    }
}

/// Tells the storages of one root apart. The default is the one that made it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Member(u64);

impl Member {
    pub(super) fn for_import() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Why memory is shown to the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// A guard, which exclusive access to the storage proves dead.
    Guard,
    /// A tensor labelled `cpu`, which only its deleter ends.
    Export,
}

/// One member's mapping, which all its holders share.
pub(super) struct Hold {
    member: Member,
    /// Within the root.
    bytes: Range<usize>,
    mapping: Mapping,
    guards: usize,
    exports: usize,
}

impl Hold {
    pub(super) fn count(&mut self, holder: Holder) -> &mut usize {
        match holder {
            Holder::Guard => &mut self.guards,
            Holder::Export => &mut self.exports,
        }
    }

    #[cold]
    fn refusal(&self, member: Member, operation: &str) -> Error {
        let subject = match self.member == member {
            true => "the memory",
            false => "another buffer over the same cl_mem",
        };
        let purpose = match self.mapping.host_access() {
            Access::Read => "reading",
            Access::Write => "writing",
        };
        let remedy = match self.exports {
            0 => "drop its host guards",
            _ => "delete the tensors that were exported from it as cpu",
        };
        let reason = format_args!("{subject} is mapped to the host for {purpose}; first {remedy}");
        Error::access(operation, reason)
    }
}

fn conflicts(one: Access, other: Access) -> bool {
    one == Access::Write || other == Access::Write
}

pub(super) fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

#[derive(Default)]
pub(super) struct Usage {
    pub(super) history: History,
    holds: Vec<Hold>,
}

impl Usage {
    /// Checks that a command may use `member`'s memory now.
    #[inline]
    pub(super) fn admit(&mut self, member: Member, operation: &str, access: Access) -> Result<()> {
        self.settle()?;
        match self.obstacle(member, access) {
            Some(hold) => Err(hold.refusal(member, operation)),
            None => Ok(()),
        }
    }

    /// The mapping that forbids such a command.
    pub(super) fn obstacle(&self, member: Member, access: Access) -> Option<&Hold> {
        self.holds.iter().find(|hold| {
            let held = match hold.member == member {
                true => Some(hold.mapping.host_access()),
                false => hold.mapping.driver_access(),
            };
            held.is_some_and(|held| conflicts(held, access))
        })
    }

    pub(super) fn hold_of(&mut self, member: Member) -> Option<&mut Hold> {
        self.holds.iter_mut().find(|hold| hold.member == member)
    }

    /// Adds a holder of `member`'s `bytes` of the root, and tells where the host finds the first.
    /// `mapping` is used if it is the first holder. `detached` is as for [`Mapping::show`].
    pub(super) fn hold(
        &mut self,
        (member, bytes): (Member, Range<usize>),
        (holder, access): (Holder, Access),
        mapping: Mapping,
        detached: bool,
    ) -> Result<NonNull<u8>> {
        self.settle()?;
        let is_rival = |hold: &&Hold| {
            hold.member != member
                && overlap(&hold.bytes, &bytes)
                && conflicts(hold.mapping.host_access(), access)
        };
        if let Some(rival) = self.holds.iter().find(is_rival) {
            return Err(rival.refusal(member, MAP));
        }
        let position = self.holds.iter().position(|hold| hold.member == member);
        let position = position.unwrap_or_else(|| {
            self.holds.push(Hold {
                member,
                bytes,
                mapping,
                guards: 0,
                exports: 0,
            });
            self.holds.len() - 1
        });
        let hold = &mut self.holds[position];
        let shown = hold.mapping.show(&mut self.history, access, detached);
        match shown {
            Ok(_) => *hold.count(holder) += 1,
            Err(_) => _ = self.settle(),
        }
        shown
    }

    /// Closes the mappings that nobody holds. After a failure the next use tries again.
    #[inline]
    pub(super) fn settle(&mut self) -> Result<()> {
        let is_idle = |hold: &Hold| hold.guards == 0 && hold.exports == 0;
        while let Some(idle) = self.holds.iter().position(is_idle) {
            self.holds[idle].mapping.close(&mut self.history)?;
            self.holds.swap_remove(idle);
        }
        Ok(())
    }

    /// Closes `member`'s mapping, whoever leaked a hold on it.
    pub(super) fn evict(&mut self, member: Member) -> Result<()> {
        if let Some(hold) = self.hold_of(member) {
            (hold.guards, hold.exports) = (0, 0);
        }
        self.settle()
    }

    /// Forgets a mapping that would not close, for a member that is about to release its object.
    pub(super) fn abandon(&mut self, member: Member) {
        self.holds.retain(|hold| hold.member != member);
    }
}
