//! Random numbers that depend on a seed and a position, and so on no device or thread count.

mod kernels;

use std::ops::{Bound, RangeBounds};

use super::order::{check_positions, sort_rows};
use super::output::fresh;
use crate::buffer::{AsViewMut, Buffer, ViewMut};
use crate::compute::{Compute, Float, Integer, Number};
use crate::error::{Error, Result};

/// A source of random arrays, by the counter-based generator Philox 4×32-10. It is not for secrets.
///
/// An array depends only on the seed, the number of earlier draws and the call's own arguments.
/// Integers, uniforms and permutations have the same bits on every device; normals differ by rounding.
///
/// ```
/// # use devbuf::{ops, prelude::*};
/// let (device, mut random) = (Cpu::new(), ops::Random::new(7));
/// let weights: Buffer<f32, _> = random.normal(&device, &[3, 4])?;
/// let dice = random.integers(&device, 1..=6u8, &[100])?;
/// assert_eq!(ops::unique(&dice)?.to_vec()?, [1, 2, 3, 4, 5, 6]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "rng", alias = "Generator", alias = "default_rng")]
pub struct Random {
    seed: u64,
    draws: u64,
}

impl Random {
    /// Starts the sequence that `seed` names.
    ///
    /// ```
    /// # use devbuf::{ops::Random, prelude::*};
    /// let draw = |seed| Random::new(seed).uniform::<f32, _>(&Cpu::new(), &[4])?.to_vec();
    /// assert_eq!(draw(7)?, draw(7)?);
    /// # Ok::<(), Error>(())
    /// ```
    pub const fn new(seed: u64) -> Self {
        Self { seed, draws: 0 }
    }

    /// Floats from 0 up to 1, which is left out, as finely spaced as the type is just below 1.
    ///
    /// ```
    /// # use devbuf::{ops::Random, prelude::*};
    /// let x = Random::new(7).uniform::<f32, _>(&Cpu::new(), &[100])?;
    /// assert!(x.min()? >= 0.0 && x.max()? < 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Only as [every operation](super).
    #[doc(alias = "rand", alias = "random")]
    pub fn uniform<T: Float, D: Compute>(
        &mut self,
        device: &D,
        shape: &[usize],
    ) -> Result<Buffer<T, D>> {
        // SAFETY: a draw sets every element, and reads none.
        unsafe { fresh(device, shape, |out| self.uniform_into(out)) }
    }

    /// As [`uniform`](Self::uniform), into `out`.
    ///
    /// ```
    /// # use devbuf::{ops::Random, prelude::*};
    /// let mut x = Buffer::full(&Cpu::new(), &[100], 9.0f32)?;
    /// Random::new(7).uniform_into(&mut x)?;
    /// assert!(x.max()? < 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Only as [every operation](super).
    pub fn uniform_into<T: Float, D: Compute>(
        &mut self,
        out: &mut (impl AsViewMut<T, D> + ?Sized),
    ) -> Result<()> {
        let (out, (draw, seed)) = (out.as_view_mut(), self.next());
        if const { size_of::<T>() == 8 } {
            return in_parts(out, |[a, b], first| {
                kernels::long_uniform(a, b, first, draw, seed)
            });
        }
        let digits = 1 + (T::one() / T::epsilon()).to_u32().map_or(0, u32::ilog2);
        in_parts(out, |[a, b, c, d], first| {
            kernels::uniform(a, b, c, d, first, draw, seed, digits)
        })
    }

    /// Floats from the normal distribution with mean 0 and variance 1.
    ///
    /// ```
    /// # use devbuf::{ops::Random, prelude::*};
    /// let x = Random::new(7).normal::<f32, _>(&Cpu::new(), &[1000])?;
    /// assert!((x.sum()? / 1000.0).abs() < 0.1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Only as [every operation](super).
    #[doc(alias = "randn", alias = "standard_normal")]
    pub fn normal<T: Float, D: Compute>(
        &mut self,
        device: &D,
        shape: &[usize],
    ) -> Result<Buffer<T, D>> {
        // SAFETY: a draw sets every element, and reads none.
        unsafe { fresh(device, shape, |out| self.normal_into(out)) }
    }

    /// As [`normal`](Self::normal), into `out`.
    ///
    /// ```
    /// # use devbuf::{ops::Random, prelude::*};
    /// let mut x = Buffer::full(&Cpu::new(), &[1000], 9.0f32)?;
    /// Random::new(7).normal_into(&mut x)?;
    /// assert!((x.sum()? / 1000.0).abs() < 0.1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Only as [every operation](super).
    pub fn normal_into<T: Float, D: Compute>(
        &mut self,
        out: &mut (impl AsViewMut<T, D> + ?Sized),
    ) -> Result<()> {
        let (out, (draw, seed)) = (out.as_view_mut(), self.next());
        if const { size_of::<T>() == 8 } {
            return in_parts(out, |[a, b], first| {
                kernels::long_normal(a, b, first, draw, seed)
            });
        }
        in_parts(out, |[a, b, c, d], first| {
            kernels::normal(a, b, c, d, first, draw, seed)
        })
    }

    /// Integers from `range`, whose chances are equal to one part in 2^32.
    ///
    /// ```
    /// # use devbuf::{ops::Random, prelude::*};
    /// let dice = Random::new(7).integers(&Cpu::new(), 1..=6, &[100])?;
    /// assert_eq!((dice.min()?, dice.max()?), (1, 6));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the range is empty.
    #[doc(alias = "randint")]
    pub fn integers<T: Integer, D: Compute>(
        &mut self,
        device: &D,
        range: impl RangeBounds<T>,
        shape: &[usize],
    ) -> Result<Buffer<T, D>> {
        // SAFETY: a draw sets every element, and reads none.
        unsafe { fresh(device, shape, |out| self.integers_into(range, out)) }
    }

    /// As [`integers`](Self::integers), into `out`.
    ///
    /// ```
    /// # use devbuf::{ops::Random, prelude::*};
    /// let mut dice = Buffer::<u8, _>::zeros(&Cpu::new(), &[100])?;
    /// Random::new(7).integers_into(1..=6, &mut dice)?;
    /// assert_eq!((dice.min()?, dice.max()?), (1, 6));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the range is empty.
    pub fn integers_into<T: Integer, D: Compute>(
        &mut self,
        range: impl RangeBounds<T>,
        out: &mut (impl AsViewMut<T, D> + ?Sized),
    ) -> Result<()> {
        let end = |bound: Bound<&T>, extreme: T, inwards: i128| match bound {
            Bound::Included(end) => end.to_i128().unwrap_or(0),
            Bound::Excluded(end) => end.to_i128().unwrap_or(0) + inwards,
            Bound::Unbounded => extreme.to_i128().unwrap_or(0),
        };
        let least = end(range.start_bound(), T::min_value(), 1);
        let greatest = end(range.end_bound(), T::max_value(), -1);
        if least > greatest {
            let found = format_args!("the range is {least}..{}", greatest + 1);
            return Err(Error::invalid(
                "draw integers",
                found,
                "one that is not empty",
            ));
        }
        let (most, least) = ((greatest - least) as u64, least as u64);
        let (out, (draw, seed)) = (out.as_view_mut(), self.next());
        if const { size_of::<T>() == 8 } && most > u32::MAX.into() {
            let count = most.wrapping_add(1);
            return in_parts(out, |[out], first| {
                kernels::long_integers(out, first, draw, seed, least, count)
            });
        }
        in_parts(out, |[a, b], first| {
            kernels::integers(a, b, first, draw, seed, least, most as u32)
        })
    }

    /// `0..len` in a random order. [`take`](super::take) shuffles by it.
    ///
    /// ```
    /// # use devbuf::{ops, prelude::*};
    /// let order = ops::Random::new(7).permutation(&Cpu::new(), 4)?;
    /// assert_eq!(ops::sort(&order, 0)?.to_vec()?, [0, 1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If `len` is more than 2^32.
    #[doc(alias = "randperm", alias = "shuffle")]
    pub fn permutation<D: Compute>(&mut self, device: &D, len: usize) -> Result<Buffer<i64, D>> {
        check_positions("draw a permutation", &[len], 0)?;
        // Unlike a shuffle, a sort of random keys gives the same order on every device.
        let (mask, (draw, seed)) = ((len as u64).next_power_of_two() - 1, self.next());
        // SAFETY: the kernel sets every element, and reads none.
        let mut keys = unsafe {
            fresh(device, &[len], |out| {
                kernels::shuffling_keys(out, draw, seed, mask)
            })
        }?;
        sort_rows(&mut keys, mask.count_ones() / 8 * 8..64)?;
        keys.map_in_place(|key| key & mask as i64)?;
        Ok(keys)
    }

    /// The number of a new draw, and the seed.
    fn next(&mut self) -> (u64, u64) {
        let draw = self.draws;
        self.draws = draw.wrapping_add(1);
        (draw, self.seed)
    }
}

/// Cuts `out`, in row-major order, into `N` equal parts and a remainder. A counter gives one element of
/// each part, so that every store is dense. `draw` also gets the first counter.
fn in_parts<T: Number, D: Compute, const N: usize>(
    mut out: ViewMut<'_, T, D>,
    draw: impl Fn([&mut ViewMut<'_, T, D>; N], u64) -> Result<()>,
) -> Result<()> {
    let (device, len) = (out.device().clone(), out.len());
    let fill = |mut rest: ViewMut<'_, T, D>, first: usize| {
        let (part_len, mut parts) = (rest.len() / N, smallvec::SmallVec::<[_; N]>::new());
        for _ in 0..N {
            let part;
            (part, rest) = rest.split_at(0, part_len)?;
            parts.push(part);
        }
        let mut parts = parts.into_inner().expect("there are that many");
        draw(parts.each_mut(), first as u64)
    };
    let fill_flat = |flat: ViewMut<'_, T, D>| {
        let (body, mut remainder) = flat.split_at(0, len / N * N)?;
        if !remainder.is_empty() {
            let mut last = Buffer::zeros(&device, &[N])?;
            fill(last.view_mut(), len / N)?;
            remainder.copy_from(&last.view().slice(0, ..len % N)?)?;
        }
        fill(body, 0)
    };
    if let Ok(flat) = out.view_mut().reshape(&[len]) {
        return fill_flat(flat);
    }
    // SAFETY: the parts and the remainder cover it, and are not read.
    let drawn = unsafe { fresh(&device, &[len], |drawn| fill_flat(drawn.view_mut())) }?;
    let drawn = drawn.view().reshape(out.shape())?;
    out.copy_from(&drawn)
}
