//! The embedded copy and fill kernels.

use devbuf::prelude::*;

use crate::support::gpu;

/// Fills and copies `N`-byte elements that start `skew` bytes into a block, and gives the block.
fn scatter<const N: usize, D: Device>(device: &D, skew: usize) -> Result<Vec<u8>> {
    let bytes: Vec<u8> = (0..skew + 12 * N + 3)
        .map(|index| (index % 251) as u8)
        .collect();
    let mut block = Buffer::from_slice(device, &bytes)?;
    let elements = block
        .view_mut()
        .slice(0, skew..skew + 12 * N)?
        .reshape(&[12, N])?
        .reinterpret::<[u8; N]>()?;
    let (mut left, rest) = elements.reshape(&[3, 4])?.split_at(0, 1)?;
    let (mut middle, mut right) = rest.split_at(0, 1)?;
    let pattern = std::array::from_fn(|index| !(index % 253) as u8);
    left.view_mut()
        .step_by(1, 2)?
        .copy_from(&right.view().reverse(1)?.slice(1, ..2)?)?;
    middle.view_mut().reverse(1)?.step_by(1, 3)?.fill(pattern)?;
    right.fill(pattern)?;
    block.to_vec()
}

fn agrees_with_the_cpu<const N: usize>(gpu: &Cuda) -> Result<()> {
    for skew in [0, 1, 2, 4, 8] {
        assert_eq!(
            scatter::<N, _>(gpu, skew)?,
            scatter::<N, _>(&Cpu::new(), skew)?,
            "{N} bytes at {skew}"
        );
    }
    Ok(())
}

#[test]
fn elements_of_any_size_and_alignment_are_copied_and_filled() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    agrees_with_the_cpu::<2>(&gpu)?;
    agrees_with_the_cpu::<3>(&gpu)?;
    agrees_with_the_cpu::<4>(&gpu)?;
    agrees_with_the_cpu::<16>(&gpu)?;
    agrees_with_the_cpu::<592>(&gpu)
}

#[test]
fn many_axes_and_more_words_than_threads_are_walked() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let values: Vec<u16> = (0..=u16::MAX).collect();
    let x = Buffer::from_slice(&gpu, &values)?.into_shape(&[2; 16])?;
    let bit_reversed: Vec<u16> = values.iter().map(|value| value.reverse_bits()).collect();
    assert!(x.view().transpose().to_vec()? == bit_reversed);
    Ok(())
}
