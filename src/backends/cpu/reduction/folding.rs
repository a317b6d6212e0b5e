//! A reduction with its types erased.

use std::mem::MaybeUninit;

use super::folder::Folder;
use crate::backends::cpu::engine::Engine;
use crate::compute::host::Evaluator;
use crate::simd::halves::{self, Format};

pub(in crate::backends::cpu) struct Folding<'a> {
    pub(in crate::backends::cpu) engine: Engine,
    pub(in crate::backends::cpu) folder: &'a dyn Folder,
    /// Makes the values, which the folder takes as its first input. `None` if it reads the inputs itself.
    pub(in crate::backends::cpu) evaluator: Option<&'a Evaluator<'a>>,
    /// What the folder's outputs are narrowed to, if anything.
    pub(in crate::backends::cpu) half: Option<Format>,
}

impl Folding<'_> {
    /// Turns totals into results.
    ///
    /// # Safety
    /// Both are aligned arrays of `len`, of their types. The first is initialised, the second writable.
    #[inline]
    pub(super) unsafe fn finish(&self, totals: *const u8, results: *mut u8, len: usize) {
        const STEP: usize = 256;
        let (isa, folder) = (self.engine.isa, self.folder);
        // SAFETY: the caller's promise. Outputs that are narrowed are `f32`s.
        unsafe {
            let Some(format) = self.half else {
                return folder.finish(isa, totals, results, len);
            };
            let mut singles = MaybeUninit::<[f32; STEP]>::uninit();
            for start in (0..len).step_by(STEP) {
                let (singles, len) = (singles.as_mut_ptr().cast::<f32>(), STEP.min(len - start));
                folder.finish(
                    isa,
                    totals.add(start * folder.traits().total),
                    singles.cast(),
                    len,
                );
                halves::narrow_all(isa, format, singles, results.cast::<u16>().add(start), len);
            }
        }
    }
}
