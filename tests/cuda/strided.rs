//! The embedded copy and fill kernels.

use devbuf::cuda::{Compiler, Cuda};
use devbuf::prelude::*;

use crate::common::or_skip;
use crate::common::skip_on_hardware;
use crate::support::gpu;

const SOURCE: &str = include_str!("../../src/backends/cuda/strided.cu");
const PTX: &str = include_str!("../../src/backends/cuda/strided.ptx");

/// Marks PTX as being for drivers from CUDA 11.0 on and GPUs from Maxwell on. A new
/// compiler cannot be asked for those, but these kernels use nothing that is newer.
fn for_old_drivers(ptx: &str) -> String {
    let lines = ptx.lines().map(|line| match line.split(' ').next() {
        Some(".version") => ".version 7.0",
        Some(".target") => ".target sm_52",
        _ => line,
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn embedded_ptx_is_what_the_source_compiles_to() -> Result<()> {
    let Some(compiler) = or_skip(Compiler::new()) else {
        return Ok(());
    };
    let fresh = for_old_drivers(&compiler.ptx(SOURCE, (7, 5))?);
    let release = |ptx: &str| {
        ptx.lines()
            .find(|line| line.contains(", release "))
            .map(str::to_owned)
    };
    if std::env::var_os("DEVBUF_BLESS").is_some() {
        std::fs::write("src/backends/cuda/strided.ptx", fresh).unwrap();
    } else if release(&fresh) != release(PTX) {
        skip_on_hardware("the embedded PTX is from another release of NVRTC");
    } else {
        assert!(
            fresh == PTX,
            "strided.ptx is out of date: strided.cu says how to make it"
        );
    }
    Ok(())
}

#[test]
fn the_source_compiles_to_machine_code() -> Result<()> {
    let Some(compiler) = or_skip(Compiler::new()) else {
        return Ok(());
    };
    for capability in [(7, 5), (8, 0), (9, 0)] {
        assert!(compiler.cubin(SOURCE, capability)?.starts_with(b"\x7fELF"));
    }
    Ok(())
}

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
