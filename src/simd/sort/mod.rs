//! Sorts integers: by a quicksort of whole vectors on x86-64, and elsewhere as std does.

mod key;
#[cfg(target_arch = "x86_64")]
mod quick;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

use super::Isa;
pub(crate) use key::Key;

impl Isa {
    pub(crate) fn sort<K: Key>(self, keys: &mut [K]) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: an `Isa` is never wider than the processor.
        unsafe {
            match self.bytes() {
                32 => return x86::sort_avx2(keys),
                64 => return x86::sort_avx512(keys),
                _ => {}
            }
        }
        keys.sort_unstable();
    }

    /// Puts the keys of some range in their sorted places, with the lesser before and the greater
    /// after. The range may be empty, and is usually near the middle.
    pub(crate) fn split<K: Key>(self, keys: &mut [K]) -> Range<usize> {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: an `Isa` is never wider than the processor.
        unsafe {
            match self.bytes() {
                32 => return x86::split_avx2(keys),
                64 => return x86::split_avx512(keys),
                _ => {}
            }
        }
        let middle = keys.len() / 2;
        if middle > 0 {
            keys.select_nth_unstable(middle);
        }
        middle..middle
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<K: Key>() {
        let mut state = 1u64;
        let mut random = move || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            state as i64 >> (64 - 8 * size_of::<K>())
        };
        let ends = [K::min_value(), K::max_value(), K::zero()].map(|it| it.to_i64().unwrap());
        for len in (0..300).chain([511, 1000, 4099]) {
            let shapes: [&mut dyn FnMut(i64, i64) -> i64; 6] = [
                &mut |_, random| random,
                &mut |_, random| ends[(random >> 8).rem_euclid(3) as usize],
                &mut |_, _| ends[1],
                &mut |at, _| at,
                &mut |at, _| -at,
                &mut |at, _| at.min(len - at) % 97,
            ];
            for shape in shapes {
                let keys = Vec::from_iter((0..len).map(|at| K::from(shape(at, random())).unwrap()));
                let mut expected = keys.clone();
                expected.sort();
                for isa in Isa::best().and_narrower() {
                    let (mut whole, mut parts) = (keys.clone(), keys.clone());
                    isa.sort(&mut whole);
                    let middle = isa.split(&mut parts);
                    parts[..middle.start].sort();
                    parts[middle.end..].sort();
                    assert!(
                        whole == expected && parts == expected,
                        "{len} keys on {isa:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn every_instruction_set_sorts_every_length_and_pattern() {
        check::<i32>();
        check::<i64>();
    }
}
