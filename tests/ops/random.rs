//! Random numbers: their bits, and their distributions.

use devbuf::ops::{self, Random};
use devbuf::prelude::*;

use crate::scaled;

pub fn draws_have_the_same_bits_as_on_one_thread<D: Backend>(device: &D) -> Result<()> {
    fn draws<D: Backend>(device: &D, len: usize) -> Result<Vec<Vec<u8>>> {
        fn bytes<T: Element, D: Backend>(x: Buffer<T, D>) -> Result<Vec<u8>> {
            Ok(devbuf::bytemuck::cast_slice(&x.to_vec()?).to_vec())
        }
        let mut random = Random::new(u64::MAX - 9);
        Ok(vec![
            bytes(random.uniform::<bf16, D>(device, &[len])?)?,
            bytes(random.uniform::<f32, D>(device, &[len])?)?,
            bytes(random.uniform::<f64, D>(device, &[len])?)?,
            bytes(random.integers(device, -9i64.., &[len])?)?,
            bytes(random.permutation(device, len)?)?,
        ])
    }
    let len = scaled::<D>(100_003, 2051);
    assert!(draws(device, len)? == draws(&Cpu::new().with_threads(1).portable(), len)?);
    Ok(())
}

/// Programs keep their seeds, so the mapping from Philox's words is fixed. These are its published ones.
#[test]
fn seed_zero_starts_with_the_first_block_of_philox() -> Result<()> {
    let words = [0x6627e8d5u32, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8];
    let uniform = Random::new(0)
        .uniform::<f32, _>(&Cpu::new(), &[4])?
        .to_vec()?;
    assert_eq!(uniform, words.map(|word| (word >> 8) as f32 / 16_777_216.0));

    let all = words
        .iter()
        .rev()
        .fold(0, |all, &word| all << 32 | u128::from(word));
    let count = u64::MAX / 3;
    let (low, high) = (
        u128::from(all as u64) * u128::from(count),
        (all >> 64) * u128::from(count),
    );
    let drawn = Random::new(0)
        .integers(&Cpu::new(), 0..count as i64, &[1])?
        .to_vec()?;
    assert_eq!(drawn, [((high + (low >> 64)) >> 64) as i64]);
    Ok(())
}

/// Pearson's statistic of some counts that should be equal is within five deviations of its mean.
#[track_caller]
fn assert_even(bins: impl Iterator<Item = usize>, len: usize) {
    let mut counts = vec![0.0; len];
    bins.for_each(|bin| counts[bin] += 1.0);
    let (due, freedom) = (counts.iter().sum::<f64>() / len as f64, len as f64 - 1.0);
    let statistic: f64 = counts.iter().map(|count| (count - due).powi(2) / due).sum();
    assert!(
        (statistic - freedom).abs() < 5.0 * (2.0 * freedom).sqrt(),
        "{statistic} for {len} bins"
    );
}

#[test]
fn floats_follow_their_distributions() -> Result<()> {
    fn check<T: Float>() -> Result<()> {
        let (cpu, mut random) = (Cpu::new(), Random::new(1));
        let uniform = random.uniform::<T, _>(&cpu, &[40_001])?.to_vec()?;
        let bin = |x: T, bins: f64| (x.to_f64().unwrap() * bins) as usize;
        assert_even(uniform.iter().map(|&x| bin(x, 128.0)), 128);
        // Neighbours in memory, and neighbours in a counter's words.
        for lag in [1, 10_000, 20_000] {
            assert_even(
                uniform
                    .iter()
                    .zip(&uniform[lag..])
                    .map(|(&x, &y)| bin(x, 8.0) * 8 + bin(y, 8.0)),
                64,
            );
        }
        assert!(uniform != random.uniform::<T, _>(&cpu, &[40_001])?.to_vec()?);

        let normal = random.normal::<T, _>(&cpu, &[40_001])?.cast::<f64>()?;
        let shares = normal
            .map(|x| ((x / 2f64.sqrt()).erf() + 1.0) / 2.0)?
            .to_vec()?;
        let bin = |x: f64| (x * 5.0) as usize;
        for lag in [1, 10_000, 20_000] {
            assert_even(
                shares
                    .iter()
                    .zip(&shares[lag..])
                    .map(|(&x, &y)| bin(x) * 5 + bin(y)),
                25,
            );
        }
        assert!((3.5..7.0).contains(&normal.max()?) && (-7.0..-3.5).contains(&normal.min()?));
        Ok(())
    }
    check::<bf16>()?;
    check::<f32>()?;
    check::<f64>()
}

#[test]
fn integers_and_permutations_are_even() -> Result<()> {
    let (cpu, mut random) = (Cpu::new(), Random::new(2));
    let small = random.integers(&cpu, -20..=21i64, &[20_000])?.to_vec()?;
    assert_even(small.iter().map(|&x| (x + 20) as usize), 42);
    // Scaling only 64 bits to this range would make every third number twice as likely.
    let large = random
        .integers(&cpu, i64::MIN..1 << 62, &[20_000])?
        .to_vec()?;
    assert_even(large.iter().map(|&x| x.rem_euclid(30) as usize), 30);
    let any = random.integers::<i64, _>(&cpu, .., &[20_000])?.to_vec()?;
    assert_even(any.iter().map(|&x| (x as u64 >> 59) as usize), 32);

    let orders = (0..2400).map(|_| random.permutation(&cpu, 4)?.to_vec());
    let mut orders = orders.collect::<Result<Vec<_>>>()?;
    let drawn = orders.clone();
    orders.sort();
    orders.dedup();
    assert_even(
        drawn
            .iter()
            .map(|order| orders.binary_search(order).unwrap()),
        24,
    );
    let long = random.permutation(&cpu, 5000)?;
    assert_eq!(ops::sort(&long, 0)?.to_vec()?, Vec::from_iter(0..5000));
    Ok(())
}
