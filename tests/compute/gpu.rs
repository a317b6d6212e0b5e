//! The suite on the OpenCL, CUDA and Vulkan devices, and what is true only of generated kernels.

use devbuf::compute::kernel::{KernelUse, trace};
use devbuf::prelude::*;

use crate::cases::{noise, shaped};
use crate::common::or_skip;

/// Runs the generic suite, and the tests in this file, on a device given as a `Result`.
macro_rules! generated_suite {
    ($name:ident, $generated:ident, $device:expr) => {
        compute_suite!($name, or_skip($device));
        generated_suite! { @tests $generated, or_skip($device);
            new_scalars_lengths_and_offsets_compile_nothing
            equal_type_trees_that_share_scalars_differently_stay_apart
            aligned_rows_with_partial_ends_are_right
            tiles_cover_transposed_operands_of_any_shape
            split_reductions_are_right_along_every_axis
            alignment_does_not_change_the_bits_of_a_sum
            sums_keep_their_infinities
            axes_that_overflow_the_argument_space_are_right
        }
    };
    (@tests $name:ident, $device:expr; $($test:ident)+) => {
        mod $name {
            use super::*;

            $(
                #[test]
                fn $test() -> Result<()> {
                    $device.map_or(Ok(()), |device| super::$test(&device))
                }
            )+
        }
    };
}

generated_suite!(vulkan, vulkan_generated, devbuf_vulkan::Vulkan::new(0));
#[cfg(feature = "opencl")]
generated_suite!(opencl, opencl_generated, OpenCl::new(0));
#[cfg(feature = "opencl")]
generated_suite!(opencl_svm, opencl_svm_generated, OpenClSvm::new(0));
#[cfg(feature = "cuda")]
generated_suite!(cuda, cuda_generated, with_nvrtc(Cuda::new(0)));
#[cfg(feature = "cuda")]
generated_suite!(
    cuda_pinned,
    cuda_pinned_generated,
    with_nvrtc(CudaPinned::new(0))
);
#[cfg(feature = "cuda")]
generated_suite!(
    cuda_managed,
    cuda_managed_generated,
    with_nvrtc(CudaManaged::new(0))
);

/// A machine can have the driver without the compiler.
#[cfg(feature = "cuda")]
fn with_nvrtc<D>(device: Result<D>) -> Result<D> {
    devbuf::cuda::Compiler::new().and(device)
}

/// The run under Oclgrind would prove nothing if the loader had found another runtime.
#[test]
#[cfg(feature = "opencl")]
fn opencl_is_oclgrind_exactly_when_that_is_asked_for() {
    if let Some(device) = or_skip(OpenCl::new(0)) {
        let name = &device.info().name;
        assert_eq!(
            name.contains("Oclgrind"),
            std::env::var_os("DEVBUF_OCLGRIND").is_some(),
            "{name}"
        );
    }
}

fn kernels_of(work: impl FnOnce() -> Result<()>) -> Result<Vec<KernelUse>> {
    let (result, kernels) = trace(work);
    result.map(|()| kernels)
}

fn noisy<D: Device>(device: &D, shape: &[usize]) -> Result<Buffer<i32, D>> {
    let len = shape.iter().product();
    // Few enough values that extremes tie.
    let values: Vec<_> = (0..len).map(|i| (noise(i) % 2001) as i32 - 1000).collect();
    shaped(device, &values, shape)
}

fn new_scalars_lengths_and_offsets_compile_nothing<D: Backend>(device: &D) -> Result<()> {
    let run = |len: usize, start: usize, scale: i32| {
        kernels_of(|| {
            let ones = Buffer::full(device, &[start + len], 1)?;
            let ones = ones.view().slice(0, start..)?;
            let total = ones
                .map(|x| x * scale + 3)?
                .map_reduce(reduce::Sum, |x| x - scale)?;
            assert_eq!(total.get()?, 3 * len as i32);
            Ok(())
        })
    };
    let first = run(100, 0, 2)?;
    assert_eq!(first.len(), 2);
    // A scale of 3 equals the other scalar, and the last length is summed in two stages.
    for (len, start, scale) in [(1, 0, 0), (7, 4, 3), (1025, 64, -1), (70_001, 0, 1)] {
        let again = run(len, start, scale)?;
        assert!(
            again
                .iter()
                .map(KernelUse::source)
                .eq(first.iter().map(KernelUse::source))
        );
        assert!(
            !again.iter().any(KernelUse::was_compiled),
            "{len} elements, scaled by {scale}"
        );
    }
    Ok(())
}

fn equal_type_trees_that_share_scalars_differently_stay_apart<D: Backend>(
    device: &D,
) -> Result<()> {
    let x = Buffer::from_slice(device, &[10i32])?;
    let (two, three) = (constant(2), constant(3));
    for (a, b, c, expected) in [
        (two, two, three, 19),
        (two, three, three, 20),
        (two, three, two, 21),
    ] {
        assert_eq!(x.map(|x| x * a + b - c)?.to_vec()?, [expected]);
    }
    Ok(())
}

fn aligned_rows_with_partial_ends_are_right<D: Backend>(device: &D) -> Result<()> {
    fn run<D: Backend>(device: &D, len: usize) -> Result<[Vec<i32>; 4]> {
        let (x, column) = (noisy(device, &[5, 1056])?, noisy(device, &[5, 1])?);
        let x = x.view().slice(1, ..len)?;
        let mut out = Buffer::full(device, &[5, 1040], -1)?;
        x.zip_map_into(&column, &mut out.view_mut().slice(1, ..len)?, |x, c| {
            x * c + element_index().cast::<i32>()
        })?;
        let whole = vec![x.sum()?, x.argmax()? as i32];
        Ok([
            out.to_vec()?,
            x.sum_axis(0)?.to_vec()?,
            x.sum_axis(1)?.to_vec()?,
            whole,
        ])
    }
    for len in [3, 4, 18, 1027] {
        assert_eq!(run(device, len)?, run(&Cpu::new(), len)?, "rows of {len}");
    }
    Ok(())
}

fn tiles_cover_transposed_operands_of_any_shape<D: Backend>(device: &D) -> Result<()> {
    fn run<D: Backend>(device: &D, [planes, rows, columns]: [usize; 3]) -> Result<[Vec<i32>; 3]> {
        let x = noisy(device, &[planes, columns, rows])?;
        let (narrow, bias) = (x.cast::<i8>()?, noisy(device, &[columns])?);
        let x = x.view().permute(&[0, 2, 1])?;
        let narrow = narrow.view().permute(&[0, 2, 1])?.reverse(1)?;
        // The padding keeps rows aligned, and shows a stray write.
        let mut padded = noisy(device, &[planes, rows, columns.next_multiple_of(4) + 4])?;
        let mut copied = padded.to_contiguous()?;
        x.zip_map3_into(
            &narrow,
            &bias,
            &mut padded.view_mut().slice(2, ..columns)?,
            |x, n, bias| x * n.cast::<i32>() + bias + element_index().cast::<i32>(),
        )?;
        let mapped = padded.to_vec()?;
        let mut misaligned = padded.view_mut().slice(2, 1..=columns)?;
        misaligned.zip_map_in_place(&x, |own, x| own - x)?;
        copied.view_mut().slice(2, 1..=columns)?.copy_from(&x)?;
        Ok([mapped, padded.to_vec()?, copied.to_vec()?])
    }
    for shape in [
        [1, 64, 32],
        [2, 35, 70],
        [1, 3, 301],
        [1, 301, 3],
        [70, 2, 5],
    ] {
        assert!(run(device, shape)? == run(&Cpu::new(), shape)?, "{shape:?}");
    }
    Ok(())
}

fn split_reductions_are_right_along_every_axis<D: Backend>(device: &D) -> Result<()> {
    fn run<D: Backend>(device: &D, shape: &[usize], axis: usize) -> Result<(Vec<i32>, Vec<i64>)> {
        let x = noisy(device, shape)?;
        Ok((x.sum_axis(axis)?.to_vec()?, x.argmin_axis(axis)?.to_vec()?))
    }
    let cases: [(&[usize], usize); 5] = [
        (&[4100, 3], 0),
        (&[4100, 18], 0),
        (&[2, 4100, 4], 1),
        (&[2, 66_001], 1),
        (&[700, 33], 1),
    ];
    for (shape, axis) in cases {
        let expected = run(&Cpu::new(), shape, axis)?;
        assert_eq!(
            run(device, shape, axis)?,
            expected,
            "axis {axis} of {shape:?}"
        );
    }
    Ok(())
}

fn alignment_does_not_change_the_bits_of_a_sum<D: Backend>(device: &D) -> Result<()> {
    let rows = 600;
    let sums = |start: usize| -> Result<_> {
        let values = (0..rows * 32).map(|i| noise(i) as f32 / 1e9 - 2.0);
        let padded: Vec<_> = std::iter::repeat_n(0.0, start).chain(values).collect();
        let x = Buffer::from_slice(device, &padded)?;
        let x = x.view().slice(0, start..)?.reshape(&[rows, 32])?;
        Ok((x.sum()?, x.sum_axis(0)?.to_vec()?, x.sum_axis(1)?.to_vec()?))
    };
    assert_eq!(sums(0)?, sums(1)?);
    Ok(())
}

fn sums_keep_their_infinities<D: Backend>(device: &D) -> Result<()> {
    let mut values = vec![1.0f32; 70_001];
    values[5] = f32::NEG_INFINITY;
    assert_eq!(
        Buffer::from_slice(device, &values)?.sum()?,
        f32::NEG_INFINITY
    );
    values[70_000] = f32::INFINITY;
    assert!(Buffer::from_slice(device, &values)?.sum()?.is_nan());
    assert_eq!(
        Buffer::full(device, &[1000], f32::MAX)?.sum()?,
        f32::INFINITY
    );
    Ok(())
}

fn axes_that_overflow_the_argument_space_are_right<D: Backend>(device: &D) -> Result<()> {
    fn run<D: Backend>(device: &D) -> Result<(Vec<i32>, i64)> {
        let x = noisy(device, &[2; 13])?;
        let reversed = x.view().transpose();
        let mixed = x.zip_map4(&reversed, &x, &reversed, |a, b, c, d| a * b + c - d * 3)?;
        let position = x.zip_map_reduce(&reversed, reduce::ArgMax, |a, b| {
            a - b + element_index().cast::<i32>()
        })?;
        Ok((mixed.to_vec()?, position.get()?))
    }
    let (found, kernels) = trace(|| run(device));
    assert_eq!(found?, run(&Cpu::new())?);
    // SPIR-V has no such mark, and far less room.
    let is_indirect = |kernel: &KernelUse| kernel.source().contains("p = *params");
    assert!(D::DEVICE_TYPE == DeviceType::VULKAN || kernels.iter().map(is_indirect).eq([true; 2]));
    Ok(())
}

/// `oclgrind` runs the tests that have `opencl` in their names, and would take hours over these.
#[cfg(all(feature = "opencl", target_pointer_width = "64"))]
mod past_four_billion {
    use super::*;

    #[test]
    fn strides_reach_their_elements() -> Result<()> {
        let Some(device) = or_skip(OpenCl::new(0)) else {
            return Ok(());
        };
        let step = (1 << 31) + 1;
        // SAFETY: only the three elements that are written below are ever read.
        let huge = unsafe { Buffer::<u8, _>::uninit(&device, &[2 * step + 1]) };
        let Some(mut huge) = or_skip(huge) else {
            return Ok(());
        };
        let values = Buffer::from_slice(&device, &[5u8, 6, 7])?;
        values.map_into(&mut huge.view_mut().step_by(0, step)?, |x| x * 2)?;
        assert_eq!(huge.view().slice(0, 2 * step..)?.to_vec()?, [14]);
        assert_eq!(huge.view().step_by(0, step)?.reverse(0)?.sum()?, 36);
        Ok(())
    }

    #[test]
    fn every_element_is_counted_with_its_index() -> Result<()> {
        let Some(device) = or_skip(OpenCl::new(0)) else {
            return Ok(());
        };
        let len = (1 << 32) + 1001;
        let one = Buffer::from_slice(&device, &[1i64])?;
        let ones = one.view().broadcast(&[len])?;
        let total = ones.map_reduce(reduce::Sum, |one| one + element_index())?;
        assert_eq!(total.get()?, (len as u128 * (len as u128 + 1) / 2) as i64);
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod nvrtc {
    use devbuf::cuda::Compiler;

    use super::*;

    /// Between them these use every form of kernel, every conversion and every library function.
    fn assorted_kernels(device: &Cuda) -> Result<Vec<KernelUse>> {
        kernels_of(|| {
            let half = Buffer::<f16, _>::zeros(device, &[8, 16])?;
            let brain = Buffer::<bf16, _>::zeros(device, &[16])?;
            let double = Buffer::<f64, _>::zeros(device, &[8, 16])?;
            half.zip_map(&brain, |h, b| (h.cast::<bf16>() * b).tanh().cast::<f16>())?;
            half.view()
                .slice(1, ..5)?
                .map(|x| (x.sin() + x.cos().pow(x) % x.erf()).exp().ln().sqrt())?;
            double.map(|x| {
                (x.exp().floor().cast::<i64>() / element_index())
                    .cast::<u8>()
                    .gt(3)
            })?;
            double.zip_map(&half.view().reshape(&[16, 8])?.transpose(), |x, h| {
                x * h.cast::<f64>()
            })?;
            half.sum_axis(0)?;
            half.view().slice(1, ..9)?.argmax()?;
            double.min_axis(1).map(drop)
        })
    }

    #[test]
    fn generated_kernels_assemble_for_turing_ampere_and_hopper() -> Result<()> {
        let Some(device) = or_skip(Cuda::new(0)) else {
            return Ok(());
        };
        let Some(compiler) = or_skip(Compiler::new()) else {
            return Ok(());
        };
        let kernels = assorted_kernels(&device)?;
        assert_eq!(kernels.len(), 7);
        for kernel in kernels {
            // PTX can hold an instruction that its target lacks. Only assembling it shows that.
            for architecture in [(7, 5), (8, 0), (9, 0)] {
                let cubin = compiler.cubin(kernel.source(), architecture)?;
                assert!(cubin.starts_with(b"\x7fELF"));
            }
        }
        Ok(())
    }

    #[test]
    fn aligned_operands_move_sixteen_bytes_at_a_time() -> Result<()> {
        let Some(device) = or_skip(Cuda::new(0)) else {
            return Ok(());
        };
        let Some(compiler) = or_skip(Compiler::new()) else {
            return Ok(());
        };
        let x = Buffer::<f32, _>::zeros(&device, &[64, 64])?;
        let shifted = x.view().slice(1, 1..)?;
        let kernels = kernels_of(|| {
            x.map(|x| x * 2.0)?;
            x.sum_axis(0)?;
            x.sum_axis(1)?;
            shifted.sum_axis(1).map(drop)
        })?;
        let wide_accesses = |kernel: &KernelUse| {
            let ptx = compiler.ptx(kernel.source(), (8, 0)).unwrap();
            let has = |name| {
                ptx.lines()
                    .any(|line| line.contains(name) && line.contains(".v4."))
            };
            (has("ld.global"), has("st.global"))
        };
        let found: Vec<_> = kernels.iter().map(wide_accesses).collect();
        assert_eq!(
            found,
            [(true, true), (true, false), (true, false), (false, false)]
        );
        Ok(())
    }

    #[test]
    fn a_store_of_sixteen_bytes_stays_one_instruction() -> Result<()> {
        let (Some(device), Some(compiler)) = (or_skip(Cuda::new(0)), or_skip(Compiler::new()))
        else {
            return Ok(());
        };
        let x = Buffer::<f32, _>::zeros(&device, &[64, 64])?;
        let (bias, double) = (x.view().index_axis(0, 0)?, x.cast::<f64>()?);
        let kernels = kernels_of(|| {
            x.zip_map(&bias, |x, bias| x + bias)?;
            x.zip_map(&bias.view().reshape(&[64, 1])?, |x, bias| x + bias)?;
            x.zip_map(&x.view().transpose(), |x, y| x + y)?;
            double.map(|x| x * 2.0)?;
            double.map(|x| x.exp()).map(drop)
        })?;
        let count = |kernel: &KernelUse| {
            let ptx = compiler.ptx(kernel.source(), (8, 0)).unwrap();
            ["st.global.v4.u32", "st.global", "bar.sync"].map(|name| ptx.matches(name).count())
        };
        // The other store is for the end of a row. Only a transposed input needs a barrier.
        let found: Vec<_> = kernels.iter().map(count).collect();
        assert_eq!(found, [0, 0, 1, 0, 0].map(|barriers| [1, 2, barriers]));
        Ok(())
    }
}
