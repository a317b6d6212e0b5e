//! What only the CPU backend has or promises: threads, streaming stores and very large buffers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use devbuf::prelude::*;

use crate::cases::{noise, shaped};

fn configurations() -> [Cpu; 4] {
    let cpu = Cpu::new();
    [
        cpu.with_threads(1),
        cpu.with_threads(2),
        cpu,
        cpu.portable(),
    ]
}

#[test]
fn float_sums_have_the_same_bits_for_any_threads_path_or_strides() -> Result<()> {
    let values: Vec<f32> = (0..900_000).map(|i| noise(i) as i32 as f32).collect();
    let sums = |x: View<'_, f32, Cpu>| -> Result<_> {
        Ok([
            vec![x.sum()?, x.dot(&x)?],
            x.dot_axis(&x.clone().index_axis(0, 1)?, 1)?.to_vec()?,
            x.sum_axis(0)?.to_vec()?,
            x.sum_axis(1)?.to_vec()?,
        ])
    };
    for shape in [[3, 300_000], [1000, 900]] {
        let expected = sums(shaped(&configurations()[0], &values, &shape)?.view())?;
        for cpu in &configurations()[1..] {
            assert!(
                sums(shaped(cpu, &values, &shape)?.view())? == expected,
                "{cpu:?} {shape:?}"
            );
        }
        let x = shaped(&Cpu::new(), &values, &shape)?;
        let column_major = x.view().permute(&[1, 0])?.to_contiguous()?;
        assert!(
            sums(column_major.view().permute(&[1, 0])?)? == expected,
            "strided {shape:?}"
        );
    }
    Ok(())
}

#[test]
fn threads_that_take_a_block_each_merge_them_in_the_same_order() -> Result<()> {
    // What is added before these two cancel is lost, so the order shows even in a wide total.
    let value = |i: usize| match i % 7000 {
        1500 => 1e30,
        2500 => -1e30,
        _ => noise(i) as f32,
    };
    let values: Vec<f32> = (0..120 * 7000).map(value).collect();
    let sums = |x: View<'_, f32, Cpu>| -> Result<_> { Ok((x.sum()?, x.sum_axis(1)?.to_vec()?)) };
    let expected = sums(shaped(&Cpu::new().with_threads(1), &values, &[120, 7000])?.view())?;
    for cpu in configurations() {
        let x = shaped(&cpu, &values, &[120, 7000])?;
        let column_major = x.view().transpose().to_contiguous()?;
        assert_eq!(sums(column_major.view().transpose())?, expected, "{cpu:?}");

        // Here the results lie inside a block's outer axis only.
        let x = x.into_shape(&[20, 1750, 24])?;
        let interleaved = x.view().permute(&[1, 0, 2])?.to_contiguous()?;
        let sum = interleaved.view().permute(&[1, 0, 2])?.sum()?;
        assert_eq!(sum, x.sum()?, "{cpu:?}");
    }
    Ok(())
}

#[test]
fn threads_share_a_map_without_gaps_or_overlaps() -> Result<()> {
    let (rows, columns) = (701, 1003);
    let mut x = Buffer::<i64, _>::zeros(&Cpu::new(), &[rows, columns])?;
    x.map_in_place(|x| x + element_index())?;
    let doubled = x.map(|x| x * 2)?;
    assert!(
        doubled
            .to_vec()?
            .into_iter()
            .eq((0..rows * columns).map(|i| 2 * i as i64))
    );

    let transposed = x.view().permute(&[1, 0])?.map(|x| x * 2)?;
    let expected = (0..rows * columns).map(|i| 2 * (i % rows * columns + i / rows) as i64);
    assert!(transposed.to_vec()?.into_iter().eq(expected));
    Ok(())
}

#[test]
fn outputs_larger_than_the_cache_are_right_at_any_alignment() -> Result<()> {
    let (cpu, len) = (Cpu::new(), (32 << 20) / 8 + 3);
    let mut out = Buffer::<i64, _>::zeros(&cpu, &[len + 2])?;
    let one = Buffer::from_slice(&cpu, &[1i64])?;
    one.map_into(&mut out.view_mut().slice(0, 1..=len)?, |one| {
        one + element_index()
    })?;
    assert!(out.host()?.iter().copied().eq((0..=len as i64).chain([0])));
    Ok(())
}

/// An expression of middling cost has a second loop for such outputs.
#[test]
fn costlier_outputs_larger_than_the_cache_are_right_at_any_alignment() -> Result<()> {
    let len = (32 << 20) / 4 + 3;
    let bytes: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
    for cpu in [Cpu::new(), Cpu::new().portable()] {
        let x = Buffer::from_slice(&cpu, &bytes)?;
        let mut out = Buffer::<f32, _>::zeros(&cpu, &[len + 2])?;
        x.map_into(&mut out.view_mut().slice(0, 1..=len)?, |x| {
            x.cast::<f32>().sqrt().sqrt() + 1.0
        })?;
        let expected = bytes.iter().map(|&x| f32::from(x).sqrt().sqrt() + 1.0);
        let expected = [0.0].into_iter().chain(expected).chain([0.0]);
        assert!(out.host()?.iter().copied().eq(expected));
    }
    Ok(())
}

#[test]
fn a_narrow_output_larger_than_the_cache_is_right_from_inputs_of_two_sizes() -> Result<()> {
    let (cpu, len) = (Cpu::new(), (32 << 20) / 2 + 35);
    let narrow: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
    let wide: Vec<u32> = (0..len as u32).collect();
    let x = Buffer::from_slice(&cpu, &narrow)?;
    let y = Buffer::from_slice(&cpu, &wide)?;
    let found = x.zip_map(&y, |x, y| (y / 7 + y / 3).cast::<u16>() ^ x.cast::<u16>())?;
    let pairs = narrow.iter().zip(&wide);
    let expected = pairs.map(|(&x, y)| (y / 7 + y / 3) as u16 ^ u16::from(x));
    assert!(found.host()?.iter().copied().eq(expected));
    Ok(())
}

/// The rows start at every alignment, and end in pieces too short to reach a cache line.
#[test]
fn padded_outputs_larger_than_the_cache_keep_their_padding() -> Result<()> {
    let (cpu, rows, columns) = (Cpu::new(), 4096, 1026);
    let mut out = Buffer::<f64, _>::zeros(&cpu, &[rows, columns + 1])?;
    let one = Buffer::from_slice(&cpu, &[1.0f64])?;
    one.map_into(&mut out.view_mut().slice(1, ..columns)?, |one| {
        element_index().cast::<f64>().sqrt().sqrt() + one
    })?;
    let row = |row| (row * columns..(row + 1) * columns).map(|i| (i as f64).sqrt().sqrt() + 1.0);
    let expected = (0..rows).flat_map(|index| row(index).chain([0.0]));
    assert!(out.host()?.iter().copied().eq(expected));
    Ok(())
}

#[test]
fn exp_is_right_through_the_subnormals_and_up_to_overflow() -> Result<()> {
    let sweep =
        |from: f64, to: f64| (0..4000).map(move |i| from + (to - from) * f64::from(i) / 4e3);
    for cpu in [Cpu::new(), Cpu::new().portable()] {
        let x: Vec<f64> = sweep(-750.0, -700.0).chain(sweep(700.0, 712.0)).collect();
        let found = Buffer::from_slice(&cpu, &x)?.map(|x| x.exp())?.to_vec()?;
        for (x, found) in x.iter().zip(found) {
            assert!(
                found.to_bits().abs_diff(x.exp().to_bits()) <= 2,
                "exp({x}) is {found}"
            );
        }
        let x: Vec<f32> = sweep(-108.0, -85.0)
            .chain(sweep(85.0, 90.0))
            .map(|x| x as f32)
            .collect();
        let found = Buffer::from_slice(&cpu, &x)?.map(|x| x.exp())?.to_vec()?;
        for (x, found) in x.iter().zip(found) {
            assert!(
                found.to_bits().abs_diff(x.exp().to_bits()) <= 2,
                "exp({x}) is {found}"
            );
        }
    }
    Ok(())
}

#[test]
fn variables_made_on_different_threads_stay_apart() -> Result<()> {
    fn on_new_thread<R: Send>(build: impl FnOnce() -> R + Send) -> R {
        std::thread::scope(|scope| scope.spawn(build).join().unwrap())
    }
    let found = Buffer::from_slice(&Cpu::new(), &[10])?
        .map(|x| on_new_thread(|| x.reuse(|a| on_new_thread(|| (a + a).reuse(|b| b - a)))))?;
    assert_eq!(found.to_vec()?, [10]);
    Ok(())
}

#[test]
fn a_closure_that_panics_leaves_the_buffer_as_it_was() -> Result<()> {
    let mut x = Buffer::from_slice(&Cpu::new(), &[1, 2])?;
    let scale = || -> i32 { panic!("no scale") };
    assert!(catch_unwind(AssertUnwindSafe(|| x.map_in_place(|x| x * scale()))).is_err());
    assert_eq!(x.map(|x| x + 1)?.to_vec()?, [2, 3]);
    Ok(())
}

#[test]
#[cfg(target_pointer_width = "64")]
fn strides_reach_elements_past_four_billion() -> Result<()> {
    let step = (1 << 31) + 1;
    // SAFETY: only the three elements that are filled below are ever read.
    let mut huge = unsafe { Buffer::<u8, _>::uninit(&Cpu::new(), &[2 * step + 1]) }?;
    huge.view_mut().step_by(0, step)?.fill(5)?;
    huge.view_mut()
        .step_by(0, step)?
        .map_in_place(|x| x + element_index().cast::<u8>())?;
    assert_eq!(huge.view().slice(0, 2 * step..)?.to_vec()?, [7]);
    assert_eq!(huge.view().step_by(0, step)?.sum()?, 18);
    Ok(())
}

#[test]
#[cfg(target_pointer_width = "64")]
#[cfg(not(debug_assertions))] // Needs 4 GiB, and is too slow unoptimised.
fn positions_past_four_billion_are_exact() -> Result<()> {
    let len = (1 << 32) + 1000;
    let mut x = Buffer::<u8, _>::zeros(&Cpu::new(), &[len])?;
    x.map_in_place(|_| element_index().ge(len as i64 - 7).cast())?;
    assert_eq!((x.argmax()?, x.sum()?), (len - 7, 7));
    assert_eq!(
        x.map_reduce(reduce::Sum, |x| (1 - x).cast::<u64>())?
            .get()?,
        len as u64 - 7
    );
    Ok(())
}
