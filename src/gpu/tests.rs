//! Kernels that use all of the IR, on each device that compiles it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::ir::Fence;
use super::{Arguments, Builder, Gpu, Launcher, Team, axes};
use crate::compute::ir::{BinaryOp, Type};
use crate::compute::kernel::trace;
use crate::device::Access;
use crate::prelude::*;

macro_rules! on_each_device {
    ($($test:ident)+) => {
        #[cfg(feature = "opencl")]
        on_each_device!(@on opencl, OpenCl::new(0), $($test)+);
        #[cfg(feature = "cuda")]
        on_each_device!(@on cuda, crate::cuda::Compiler::new().and(Cuda::new(0)), $($test)+);
    };
    (@on $name:ident, $device:expr, $($test:ident)+) => {
        mod $name {
            use crate::prelude::*;

            $(#[test]
            fn $test() -> Result<()> {
                crate::common::or_skip($device).map_or(Ok(()), |device| super::$test(&device))
            })+
        }
    };
}

on_each_device! {
    loops_branches_and_thread_arrays_work
    atomics_of_every_type_combine_all_threads
    teams_agree_on_their_results
    vectors_axes_and_many_arguments_arrive
    a_block_that_a_panic_left_open_is_refused
}

/// Runs one group or more over `values`, which is the kernel's first argument.
fn run<T: Element, D: Launcher>(
    device: &D,
    (values, groups): (&[T], u64),
    more: impl FnOnce(&mut Arguments<'_, D::Storage>),
    build: impl Fn(&Builder) + 'static,
) -> Result<Vec<T>> {
    let (gpu, buffer) = (Gpu::new(device), Buffer::from_slice(device, values)?);
    let key = std::any::Any::type_id(&build);
    let (kernel, seen) = trace(|| gpu.kernel(&key, 64, build));
    assert!(seen.len() == 1 && seen[0].source().contains("devbuf_kernel"));
    let mut arguments = Arguments::new();
    arguments.buffer(buffer.region().storage(), 0, Access::Write);
    more(&mut arguments);
    // SAFETY: each test's kernel stays within `values`, and has no race.
    unsafe { gpu.launch(&*kernel?, groups, &mut arguments) }?;
    buffer.to_vec()
}

fn a_block_that_a_panic_left_open_is_refused<D: Launcher>(device: &D) -> Result<()> {
    let profile = device.profile();
    let build = |b: &Builder| {
        let open = || b.block(|| panic!("caught"));
        assert!(catch_unwind(AssertUnwindSafe(open)).is_err());
    };
    let panic = catch_unwind(|| Builder::write(profile, 1, &build)).err();
    let message = panic.and_then(|panic| panic.downcast::<String>().ok());
    assert!(message.is_some_and(|message| message.contains("left open")));
    Ok(())
}

fn loops_branches_and_thread_arrays_work<D: Launcher>(device: &D) -> Result<()> {
    let starts: Vec<u32> = (1..=100).collect();
    let found = run(
        device,
        (&starts, 2),
        |more| more.scalar(100),
        |b| {
            let (x, len) = (b.buffer(Type::U32, Access::Write), b.scalar(Type::I64));
            let i = b.global_thread();
            b.when(i.ge(len), || b.exit());
            let (n, counts) = (b.variable(x.load(i)), b.thread_array(Type::U32, 5));
            b.count(0, i.alike(5), 1, |k| counts.store(k, 0));
            b.count(0, i.alike(1000), 1, |_| {
                let now = n.get();
                b.when(now.eq(1), || b.break_loop());
                b.branch((now & 1).eq(0), || n.set(now / 2), || n.set(now * 3 + 1));
                b.when(now.le(100), || {
                    counts.store(now % 5, counts.load(now % 5) + 1)
                });
            });
            x.store(i, counts.load(i % 5));
        },
    )?;
    let expected = starts.iter().map(|&start| {
        let next = |&n: &u32| Some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
        let path = std::iter::successors(Some(start), next).take_while(|&n| n != 1);
        path.filter(|n| *n <= 100 && n % 5 == (start - 1) % 5)
            .count() as u32
    });
    assert_eq!(found, expected.collect::<Vec<_>>());
    Ok(())
}

fn atomics_of_every_type_combine_all_threads<D: Launcher>(device: &D) -> Result<()> {
    fn check<T: Number + PartialEq + std::fmt::Debug, D: Launcher>(
        device: &D,
        initial: &[T],
        expected: &[T],
    ) -> Result<()> {
        use BinaryOp::{Add, And, Max, Min, Or, Xor};
        let count = initial.len();
        let found = run(
            device,
            (initial, 2),
            |_| {},
            move |b| {
                let ty = Type::of::<T>();
                let (x, own) = (b.buffer(ty, Access::Write), b.group_array(ty, 1));
                let is_first = b.thread().eq(0);
                b.when(is_first, || own.store(0, 0));
                b.barrier(Fence::Group);
                let value = (b.global_thread() + 1).cast(ty);
                own.atomic(Add, 0, value);
                for (k, op) in [Min, Max, And, Or, Xor]
                    .into_iter()
                    .enumerate()
                    .take(count - 1)
                {
                    x.atomic(op, k + 1, value);
                }
                b.barrier(Fence::Group);
                b.when(is_first, || _ = x.atomic(Add, 0, own.load(0)));
            },
        )?;
        assert_eq!(found, expected);
        Ok(())
    }
    check(
        device,
        &[-1i32, -5, -5, 7, 256, 1],
        &[8255, -5, 128, 0, 511, 129],
    )?;
    check(
        device,
        &[-1i64, -5, -5, 7, 256, 1],
        &[8255, -5, 128, 0, 511, 129],
    )?;
    check(device, &[1, u32::MAX, u32::MAX], &[8257, 1, u32::MAX])?;
    check(
        device,
        &[1 << 40, u64::MAX, u64::MAX],
        &[(1 << 40) + 8256, 1, u64::MAX],
    )?;
    check(device, &[0.5f32, 9.0, -9.0], &[8256.5, 1.0, 128.0])?;
    check(device, &[0.5f64, 9.0, -9.0], &[8256.5, 1.0, 128.0])
}

fn teams_agree_on_their_results<D: Launcher>(device: &D) -> Result<()> {
    let values = Vec::from_iter(0..64i64);
    for bits in [0, 3, 6] {
        let found = run(
            device,
            (&values, 1),
            |more| more.scalar(bits),
            |b| {
                let x = b.buffer(Type::I64, Access::Write);
                let (team, own) = (Team::of_neighbours(b.scalar(Type::U32)), x.load(b.thread()));
                let sum = team.reduce(&[own], |a, b| vec![a[0] + b[0]])[0];
                let first = team.reduce(&[own.cast(Type::U8)], |lower, _| lower.to_vec())[0]
                    .cast(Type::I64);
                x.store(b.thread(), sum * 100 + first);
            },
        )?;
        let teams = values.chunks(1 << bits);
        let expected =
            teams.flat_map(|team| vec![team.iter().sum::<i64>() * 100 + team[0]; team.len()]);
        assert_eq!(found, expected.collect::<Vec<_>>());
    }
    Ok(())
}

fn vectors_axes_and_many_arguments_arrive<D: Launcher>(device: &D) -> Result<()> {
    let values: Vec<_> = (0..15 * 8).map(|n| f16::from_f32(n as f32)).collect();
    let more = |more: &mut Arguments<'_, D::Storage>| {
        more.axis(3, [40]);
        more.axis(5, [8]);
        (0..200).for_each(|n| more.scalar(n));
    };
    let found = run(device, (&values, 1), more, |b| {
        let (x, nest, table) = (
            b.buffer(Type::F16, Access::Write),
            b.axes(2, 1),
            b.table(200),
        );
        let i = b.global_thread();
        b.when(i.lt(15), || {
            let at = axes::offset(i.alike(0), &nest, &axes::coordinates(&nest, i), 0);
            let extra = table(i + 180).cast(Type::F32);
            let sums = x.load_vector(at, 8).into_iter().map(|value| value + extra);
            x.store_vector(at, &sums.collect::<Vec<_>>());
        });
    })?;
    let expected = (0..120).map(|n| f16::from_f32((n + 180 + n / 40 + n / 8 % 5 * 3) as f32));
    assert_eq!(found, expected.collect::<Vec<_>>());
    Ok(())
}
