//! How often the cheap calls reach the heap, and how much of it the others take.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use devbuf::dlpack::Version;
use devbuf::kernel::kernel;
use devbuf::prelude::*;

use crate::{CPU, counting};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });
thread_local!(static FREES: Cell<usize> = const { Cell::new(0) });
thread_local!(static LIVE_BYTES: Cell<isize> = const { Cell::new(0) });
thread_local!(static PEAK_BYTES: Cell<isize> = const { Cell::new(0) });

// SAFETY: it only counts, and leaves the work to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get().wrapping_add(layout.size() as isize));
        PEAK_BYTES.set(PEAK_BYTES.get().max(LIVE_BYTES.get()));
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREES.set(FREES.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get().wrapping_sub(layout.size() as isize));
        // SAFETY: the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The blocks that this thread has allocated, less those that it has freed.
pub fn live_blocks() -> usize {
    ALLOCATIONS.get().wrapping_sub(FREES.get())
}

#[track_caller]
fn allocating<R>(expected: usize, work: impl FnOnce() -> R) -> R {
    let before = ALLOCATIONS.get();
    let result = work();
    assert_eq!(ALLOCATIONS.get() - before, expected);
    result
}

#[test]
fn views_allocate_nothing_up_to_rank_four() -> Result<()> {
    let mut buffer = counting(&[2, 3, 4, 6]);
    let shape = allocating(0, || -> Result<_> {
        let (view, _) = buffer
            .view_mut()
            .slice(1, 1..)?
            .step_by(3, 2)?
            .reverse(0)?
            .split_at(2, 2)?;
        let view = view
            .view()
            .permute(&[3, 2, 1, 0])?
            .index_axis(0, 1)?
            .reshape(&[2, 1, 2, 2])?;
        let view = view.broadcast(&[2, 5, 2, 2])?.reinterpret::<u32>()?;
        Ok(<[usize; 4]>::try_from(view.shape()).unwrap())
    })?;
    assert_eq!(shape, [2, 5, 2, 2]);
    Ok(())
}

#[test]
fn an_export_and_an_import_allocate_once_each() -> Result<()> {
    let (owned, other) = (counting(&[2, 3, 4, 5]), counting(&[2, 3, 4, 5]));
    let raw = allocating(1, || owned.into_dlpack())?.into_raw();
    let shared = allocating(1, || -> Result<_> {
        // SAFETY: the pointer was just given up.
        Ok(SharedBuffer::<i32, _>::from_dlpack(&CPU, unsafe {
            ManagedTensor::from_raw(raw)
        }?)?)
    })?;
    allocating(1, || shared.transpose().to_dlpack())?;
    let lowered = counting(&[2, 3, 4, 5, 6]).into_shared().index_axis(0, 1)?;
    allocating(1, || lowered.to_dlpack())?;
    let other = allocating(0, || other.into_shared().try_into_buffer())?;
    allocating(1, || {
        other.into_dlpack_with(ExportOptions::new().max_version(Version::LEGACY))
    })?;
    Ok(())
}

/// The most that `work` holds on the heap, on a thread that has no scratch memory yet.
fn peak_bytes(work: impl FnOnce() -> Result<()> + Send) -> Result<isize> {
    let measured = || work().map(|()| PEAK_BYTES.get());
    std::thread::scope(|scope| scope.spawn(measured).join().unwrap())
}

/// Leaves room for what is on the stack.
const LIMIT: isize = 900 << 10;

#[test]
fn scratch_memory_stays_under_a_mebibyte() -> Result<()> {
    let cpu = Cpu::new().with_threads(1);
    // Sides that are just over a tile's, and so are not cut.
    for shape in [
        [40, 5120],
        [79, 2560],
        [5120, 40],
        [16_384, 17],
        [640, 640],
        [1920, 130],
        [1280, 47],
        [512, 512],
        [2560, 1280],
    ] {
        let across = Buffer::<f64, _>::zeros(&cpu, &[shape[1], shape[0]])?;
        let (x, mut out) = (across.view().transpose(), Buffer::zeros(&cpu, &shape)?);
        let plain = Buffer::<f64, _>::zeros(&cpu, &shape)?;
        let mut peaks = vec![
            peak_bytes(|| x.map_into(&mut out, |x| x + 1.0))?,
            peak_bytes(|| out.zip_map_in_place(&x, |a, b| a + b))?,
            peak_bytes(|| x.zip_map3_into(&x, &x, &mut out, |a, b, c| a + b + c))?,
            peak_bytes(|| x.sum().map(drop))?,
            peak_bytes(|| x.map_reduce(reduce::Sum, |x| x.exp()).map(drop))?,
            peak_bytes(|| x.dot(&plain).map(drop))?,
        ];
        for axis in 0..2 {
            peaks.push(peak_bytes(|| x.dot_axis(&plain, axis).map(drop))?);
            peaks.push(peak_bytes(|| x.argmax_axis(axis).map(drop))?);
            for repeated in [&[shape[0], 1][..], &shape[1..], &[1]] {
                let y = Buffer::<f64, _>::zeros(&cpu, repeated)?;
                peaks.push(peak_bytes(|| plain.dot_axis(&y, axis).map(drop))?);
            }
        }
        assert!(
            peaks.iter().all(|&peak| peak < LIMIT),
            "{shape:?}: {peaks:?}"
        );
    }
    // Each block is dense, but a run of them is not.
    let padded = Buffer::<f64, _>::zeros(&cpu, &[20, 100, 640])?;
    let x = padded.view().slice(2, ..600)?;
    assert!(peak_bytes(|| x.sum().map(drop))? < LIMIT);
    assert!(peak_bytes(|| x.argmax().map(drop))? < LIMIT);
    // Narrow columns of many planes are packed side by side.
    let x = Buffer::<f64, _>::zeros(&cpu, &[100, 511, 2])?;
    let sum = || x.zip_map_reduce_axis(&x, reduce::Sum, 1, |a, b| (a * b).exp());
    assert!(peak_bytes(|| sum().map(drop))? < LIMIT);
    // Results that lie across the output are staged several groups at a time.
    for shape in [[40, 70, 1500], [2, 40, 3072], [64, 33, 640]] {
        let x = Buffer::<i64, _>::zeros(&cpu, &shape)?;
        let (x, result) = (x.view().transpose(), (8 * shape[1] * shape[2]) as isize);
        let sum = || x.zip_map_reduce_axis(&x, reduce::Product, 2, |a, b| a / b);
        assert!(peak_bytes(|| sum().map(drop))? < LIMIT + result);
    }
    let x = Buffer::<f64, _>::zeros(&cpu, &[512, 8, 1920])?;
    assert!(peak_bytes(|| x.view().transpose().sum().map(drop))? < LIMIT);
    // A costly map folds a long axis into its run, and bytes make its tile tall.
    let across = Buffer::<f64, _>::zeros(&cpu, &[255, 3, 160])?;
    let plain = Buffer::<f64, _>::zeros(&cpu, &[160, 3, 255])?;
    let (x, mut out) = (
        across.view().transpose(),
        Buffer::<u8, _>::zeros(&cpu, plain.shape())?,
    );
    let peak = peak_bytes(|| {
        x.zip_map4_into(&plain, &plain, &plain, &mut out, |a, b, c, d| {
            (a + b + c + d).exp().cast()
        })
    })?;
    assert!(peak < LIMIT, "{peak}");
    Ok(())
}

#[test]
fn a_kernel_of_many_strided_outputs_has_as_little_scratch() -> Result<()> {
    let cpu = Cpu::new().with_threads(1);
    macro_rules! peak_with {
        ($($out:ident)*) => {{
            #[kernel]
            fn grow($($out: &mut f64),*) {
                $(*$out = (*$out).exp();)*
            }
            $(let mut $out = Buffer::<f64, _>::zeros(&cpu, &[4, 61, 69])?;)*
            peak_bytes(|| grow($(&mut $out.view_mut().slice(1, ..60)?.slice(2, ..68)?),*))?
        }};
    }
    let peak = peak_with!(a b c d e f g h i j k l m n o p q);
    assert!(peak < LIMIT, "{peak}");

    #[kernel]
    fn grow_both(a: &mut f64, b: &mut f64) {
        (*a, *b) = ((*a).exp(), (*b).exp());
    }
    let mut padded = Buffer::<f64, _>::zeros(&cpu, &[40, 30, 31])?;
    let mut across = Buffer::<f64, _>::zeros(&cpu, &[30, 30, 40])?;
    let mut a = padded.view_mut().slice(2, ..30)?;
    let peak = peak_bytes(|| grow_both(&mut a, &mut across.view_mut().transpose()))?;
    assert!(peak < LIMIT, "{peak}");
    Ok(())
}
