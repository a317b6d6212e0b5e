//! The values of one launch.

use smallvec::{SmallVec, smallvec};

use super::launcher::Dispatch;
use super::profile::Profile;
use crate::device::Access;
use crate::error::Result;

/// What a kernel is launched with, in the order that its [`Builder`](super::Builder) declared it.
pub(crate) struct Arguments<'a, S> {
    pub(super) buffers: SmallVec<[(&'a S, Access); 8]>,
    /// The first is the number of the launch's first group.
    pub(super) words: SmallVec<[u64; 64]>,
}

impl<'a, S> Arguments<'a, S> {
    pub(crate) fn new() -> Self {
        Self {
            buffers: SmallVec::new(),
            words: smallvec![0],
        }
    }

    /// For [`Builder::buffer`](super::Builder::buffer). Element 0 is at byte `start` of `storage`.
    pub(crate) fn buffer(&mut self, storage: &'a S, start: usize, access: Access) {
        self.buffers.push((storage, access));
        self.words.push(start as u64);
    }

    /// As [`buffer`](Self::buffer), from the region's element `[0, 0, …]`.
    #[cfg(feature = "ops")]
    pub(crate) fn region<D>(&mut self, region: crate::device::Region<'a, D>, access: Access)
    where
        D: crate::device::Device<Storage = S>,
    {
        self.buffer(region.storage(), region.layout().offset(), access);
    }

    /// For [`Builder::scalar`](super::Builder::scalar): the value's bits, of which only its own size counts.
    pub(crate) fn scalar(&mut self, bits: u64) {
        self.words.push(bits);
    }

    /// For `count` scalars that the kernel will not read.
    pub(super) fn skip(&mut self, count: usize) {
        self.words.resize(self.words.len() + count, 0);
    }

    /// Calls `launch` for each part of `groups` that the device can take at once.
    pub(super) fn dispatch(
        &mut self,
        groups: u64,
        group_size: usize,
        profile: &Profile,
        mut launch: impl FnMut(&Dispatch<'_, S>) -> Result<()>,
    ) -> Result<()> {
        let most = (profile.max_threads / group_size as u64)
            .min(profile.max_groups)
            .max(1);
        (0..groups).step_by(most as usize).try_for_each(|first| {
            self.words[0] = first;
            launch(&Dispatch {
                groups: most.min(groups - first) as usize,
                group_size,
                buffers: &self.buffers,
                arguments: &self.words,
            })
        })
    }
}
