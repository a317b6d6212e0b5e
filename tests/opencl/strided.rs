//! Copies and fills on the device, against the CPU's.

use devbuf::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// For one axis: its length, and each side's padding, step, direction and rank in memory.
type AxisCase = (usize, [(usize, usize, bool, u8); 2]);

fn axis_case() -> impl Strategy<Value = AxisCase> {
    let side = || {
        (
            0..2usize,
            prop_oneof![3 => Just(1usize), 1 => Just(2)],
            any::<bool>(),
            0..3u8,
        )
    };
    (1..5usize, [side(), side()])
}

/// Bytes for one side, and the view of them that the case describes.
fn with_view<T: Element, D: Device>(
    device: &D,
    axes: &[AxisCase],
    side: usize,
    work: impl FnOnce(ViewMut<'_, T, D>) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut order: Vec<_> = (0..axes.len()).collect();
    order.sort_by_key(|&axis| axes[axis].1[side].3);
    let stored = |&axis: &usize| axes[axis].1[side].0 + axes[axis].0 * axes[axis].1[side].1;
    let shape: Vec<_> = order.iter().map(stored).collect();
    let bytes = 0..shape.iter().product::<usize>() * size_of::<T>();
    let bytes: Vec<u8> = bytes.map(|at| (at % 251 + side) as u8).collect();
    let values: Vec<T> = bytes
        .chunks(size_of::<T>())
        .map(bytemuck::pod_read_unaligned)
        .collect();
    let mut buffer = Buffer::from_slice(device, &values)?.into_shape(&shape)?;

    let mut inverse: Vec<_> = (0..axes.len()).collect();
    inverse.sort_by_key(|&position| order[position]);
    let mut view = buffer.view_mut().permute(&inverse)?;
    for (axis, (_, sides)) in axes.iter().enumerate() {
        let (padding, step, is_reversed, _) = sides[side];
        view = view.slice(axis, padding..)?.step_by(axis, step)?;
        view = if is_reversed {
            view.reverse(axis)?
        } else {
            view
        };
    }
    work(view)?;
    Ok(bytemuck::cast_slice(&buffer.to_vec()?).to_vec())
}

/// The target's bytes, gaps included, after a copy and after a fill.
fn outcome<T: Element, D: Device>(device: &D, axes: &[AxisCase]) -> Result<[Vec<u8>; 2]> {
    let copied = with_view::<T, D>(device, axes, 0, |mut target| {
        with_view(device, axes, 1, |source| target.copy_from(&source)).map(drop)
    });
    let pattern: Vec<u8> = (1..=size_of::<T>() as u8).collect();
    let filled = with_view::<T, D>(device, axes, 0, |mut target| {
        target.fill(bytemuck::pod_read_unaligned(&pattern))
    });
    Ok([copied?, filled?])
}

fn agrees_with_the_cpu<T: Element>(device: &OpenCl) {
    let config = Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let cases = proptest::collection::vec(axis_case(), 0..=5);
    let checked = TestRunner::new(config).run(&cases, |axes| {
        prop_assert!(outcome::<T, _>(device, &axes)? == outcome::<T, _>(&Cpu::new(), &axes)?);
        Ok(())
    });
    checked.unwrap();
}

#[test]
fn any_layout_and_element_size_is_copied_and_filled() -> Result<()> {
    let device = require!(OpenCl::new(0));
    agrees_with_the_cpu::<u8>(&device);
    agrees_with_the_cpu::<[u8; 3]>(&device);
    agrees_with_the_cpu::<[u32; 3]>(&device);
    agrees_with_the_cpu::<[u64; 2]>(&device);
    Ok(())
}

#[test]
fn tiles_cover_odd_sizes() -> Result<()> {
    let device = require!(OpenCl::new(0));
    for (rows, columns) in [(1, 700), (3, 301), (301, 3), (67, 129)] {
        let axes = [
            (rows, [(0, 1, false, 0), (1, 1, true, 1)]),
            (columns, [(1, 1, false, 1), (0, 2, false, 0)]),
        ];
        assert!(outcome::<u8, _>(&device, &axes)? == outcome::<u8, _>(&Cpu::new(), &axes)?);
    }
    Ok(())
}

#[test]
fn adopted_memory_at_an_odd_address_is_copied_and_filled() -> Result<()> {
    let device = require!(crate::support::unified(OpenCl::new(0)));
    let mut bytes: Vec<u8> = (0..65).collect();
    let start = bytes.as_mut_ptr().wrapping_add(1).cast();
    let builder = devbuf::dlpack::TensorBuilder::new(start, DeviceId::CPU, <[u8; 16]>::DTYPE, &[4]);
    // SAFETY: the tensor owns the vector, whose last 64 bytes it describes.
    let host =
        unsafe { Buffer::<[u8; 16], _>::from_dlpack_unique(&Cpu::new(), builder.build(bytes)?) }?;
    let mut x = device.adopt(host)?;
    let reversed = x.view().reverse(0)?.to_vec()?;
    assert_eq!(
        reversed.iter().map(|value| value[0]).collect::<Vec<_>>(),
        [49, 33, 17, 1]
    );
    x.fill(reversed[0])?;
    assert_eq!(x.to_vec()?, [reversed[0]; 4]);
    Ok(())
}
