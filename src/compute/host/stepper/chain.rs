//! Runs consecutive float arithmetic with the latest value held in vector registers.
//!
//! A loop for each instruction stores every value, and waits on those stores. Here a value that
//! only the next instruction uses is never stored.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::place::{Arrays, Place};
use crate::compute::scalar::Register;
use crate::simd::{Isa, Simd, Vectorise};

/// How many `f32` are held at once: eight AVX-512 registers, which hide an operation's latency.
pub(super) const HELD: usize = 128;

/// What to do to the held value. A scalar is given by its bits.
#[derive(Clone, Copy)]
pub(super) enum Link {
    Load(Place),
    Store(Place),
    Add(Place),
    Subtract(Place),
    SubtractFrom(Place),
    Multiply(Place),
    AddScalar(u64),
    SubtractScalar(u64),
    SubtractFromScalar(u64),
    MultiplyScalar(u64),
    Square,
}

impl Link {
    pub(super) fn place(&mut self) -> Option<&mut Place> {
        match self {
            Self::Load(place)
            | Self::Store(place)
            | Self::Add(place)
            | Self::Subtract(place)
            | Self::SubtractFrom(place)
            | Self::Multiply(place) => Some(place),
            _ => None,
        }
    }
}

/// Follows `links` for `len` elements of type `R`, `N` at a time.
///
/// # Safety
///
/// Each place is an aligned array of `len` values of `R`, which are initialised when they are read.
pub(super) unsafe fn run<R: Register, const N: usize>(
    links: &[Link],
    isa: Isa,
    arrays: &Arrays,
    len: usize,
) {
    let ty = PhantomData;
    isa.run(
        Chain::<R, N> {
            links,
            arrays,
            len,
            ty,
        },
        &mut [],
    );
}

/// Only [`run`] makes one, so its contract holds.
struct Chain<'a, R, const N: usize> {
    links: &'a [Link],
    arrays: &'a Arrays,
    len: usize,
    ty: PhantomData<R>,
}

impl<R: Register, const N: usize> Vectorise for Chain<'_, R, N> {
    type Item = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: &mut [MaybeUninit<()>]) {
        let done = self.follow::<N>(0);
        let done = self.follow::<8>(done);
        self.follow::<1>(done);
    }
}

impl<R: Register, const N: usize> Chain<'_, R, N> {
    /// Does whole groups of `LANES` elements from `start` on, and gives where it stopped.
    #[inline(always)]
    fn follow<const LANES: usize>(&self, mut start: usize) -> usize {
        while start + LANES <= self.len {
            let at = |place: Place| place.address(self.arrays).cast::<R>().wrapping_add(start);
            let mut held = [R::from_raw(0); LANES];
            macro_rules! update {
                (|$lane:ident, $value:pat_param| $new:expr) => {{
                    let mut $lane = 0;
                    while $lane < LANES {
                        let $value = held[$lane];
                        held[$lane] = $new;
                        $lane += 1;
                    }
                }};
                ($place:ident, |$value:pat_param, $other:ident| $new:expr) => {{
                    let others = at($place);
                    update!(|lane, $value| {
                        // SAFETY: by the contract of `run`, as the group ends within `len`.
                        let $other = unsafe { *others.add(lane) };
                        $new
                    })
                }};
            }
            for &link in self.links {
                match link {
                    Link::Load(place) => update!(place, |_, b| b),
                    Link::Store(place) => {
                        let out = at(place);
                        update!(|lane, a| {
                            // SAFETY: by the contract of `run`, as the group ends within `len`.
                            unsafe { *out.add(lane) = a };
                            a
                        });
                    }
                    Link::Add(place) => update!(place, |a, b| a.add::<false>(b)),
                    Link::Subtract(place) => update!(place, |a, b| a.sub::<false>(b)),
                    Link::SubtractFrom(place) => update!(place, |a, b| b.sub::<false>(a)),
                    Link::Multiply(place) => update!(place, |a, b| a.mul::<false>(b)),
                    Link::AddScalar(b) => update!(|lane, a| a.add::<false>(R::from_raw(b))),
                    Link::SubtractScalar(b) => update!(|lane, a| a.sub::<false>(R::from_raw(b))),
                    Link::SubtractFromScalar(b) => {
                        update!(|lane, a| R::from_raw(b).sub::<false>(a));
                    }
                    Link::MultiplyScalar(b) => update!(|lane, a| a.mul::<false>(R::from_raw(b))),
                    Link::Square => update!(|lane, a| a.mul::<false>(a)),
                }
            }
            start += LANES;
        }
        start
    }
}
