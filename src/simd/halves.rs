//! Converts arrays between `f32` and the 16-bit floats.

use std::mem::MaybeUninit;
use std::slice;

use half::{bf16, f16};

use super::vector::{Simd, Vectorise};

/// A 16-bit float. `GROUP` of them are converted at once.
pub(crate) trait Half: bytemuck::Pod {
    fn widen<S: Simd>(halves: [Self; GROUP]) -> [f32; GROUP];
    fn narrow<S: Simd>(singles: [f32; GROUP]) -> [Self; GROUP];
}

const GROUP: usize = 16;

impl Half for f16 {
    #[inline(always)]
    fn widen<S: Simd>(halves: [Self; GROUP]) -> [f32; GROUP] {
        S::widen(halves)
    }

    #[inline(always)]
    fn narrow<S: Simd>(singles: [f32; GROUP]) -> [Self; GROUP] {
        S::narrow(singles)
    }
}

// The `half` crate's own conversions branch on NaN, and do not vectorise.
impl Half for bf16 {
    #[inline(always)]
    fn widen<S: Simd>(halves: [Self; GROUP]) -> [f32; GROUP] {
        let mut singles = [0.0; GROUP];
        for at in 0..GROUP {
            singles[at] = f32::from_bits(u32::from(halves[at].to_bits()) << 16);
        }
        singles
    }

    #[inline(always)]
    fn narrow<S: Simd>(singles: [f32; GROUP]) -> [Self; GROUP] {
        let mut halves = [Self::ZERO; GROUP];
        for at in 0..GROUP {
            let bits = singles[at].to_bits();
            let (rounded, quiet) = (bits.wrapping_add(0x7fff + (bits >> 16 & 1)), bits | 1 << 22);
            let kept = if singles[at].is_nan() { quiet } else { rounded };
            halves[at] = Self::from_bits((kept >> 16) as u16);
        }
        halves
    }
}

/// Fills an array of `f32` from one that is as long.
pub(crate) struct Widen<'a, H>(pub(crate) &'a [H]);

/// Fills an array of `H` from one that is as long.
pub(crate) struct Narrow<'a, H>(pub(crate) &'a [f32], pub(crate) std::marker::PhantomData<H>);

macro_rules! conversion {
    ($work:ident, $method:ident, $item:ty) => {
        impl<H: Half> Vectorise for $work<'_, H> {
            type Item = $item;

            #[inline(always)]
            fn run<S: Simd>(self, out: &mut [MaybeUninit<$item>]) {
                let Some(&last) = self.0.last_chunk::<GROUP>() else {
                    let mut padded = [bytemuck::Zeroable::zeroed(); GROUP];
                    padded[..self.0.len()].copy_from_slice(self.0);
                    return write(out, &H::$method::<S>(padded)[..self.0.len()]);
                };
                let groups = out.as_chunks_mut::<GROUP>().0.iter_mut();
                for (out, &group) in groups.zip(self.0.as_chunks().0) {
                    write(out, &H::$method::<S>(group));
                }
                // The last group steps back over its neighbour, so no edge is left.
                write(&mut out[self.0.len() - GROUP..], &H::$method::<S>(last));
            }
        }
    };
}

conversion!(Widen, widen, f32);
conversion!(Narrow, narrow, H);

#[inline(always)]
fn write<T: Copy>(out: &mut [MaybeUninit<T>], values: &[T]) {
    // SAFETY: `MaybeUninit<T>` has the layout of `T`, and this slice is only read.
    out.copy_from_slice(unsafe { slice::from_raw_parts(values.as_ptr().cast(), values.len()) });
}
