//! Maps, in every layout.

use devbuf::prelude::*;

use super::{filled, for_each_layout, shapes};
use crate::cases::shaped;

fn check_maps<T: Number>() -> Result<()> {
    for shape in shapes() {
        let (x, last) = (
            filled::<T>(&shape, |bits| f64::from(bits % 50))?,
            shape.len() - 1,
        );
        let row = filled::<T>(&shape[last..], |bits| f64::from(bits % 30))?;
        let column = filled::<T>(&[&shape[..last], &[1]].concat(), |bits| {
            f64::from(bits % 20)
        })?;
        let (values, rows, columns) = (x.to_vec()?, row.to_vec()?, column.to_vec()?);
        let expected = values.iter().enumerate().map(|(i, &x)| {
            x + rows[i % shape[last]] + columns[i / shape[last]] + T::lit((i % 7) as f64)
        });
        let expected: Vec<T> = expected.collect();
        let sums = shaped(&Cpu::new(), &expected, &shape)?;
        let rests = (0..values.len()).map(|i| rows[i % shape[last]] + T::lit((i % 7) as f64));
        let rests: Vec<T> = rests.collect();
        macro_rules! total {
            () => {
                |x, row, column| x + row + column + (element_index() % 7).cast::<T>()
            };
        }
        for_each_layout(&x, |mut view| {
            let label = format!("{shape:?} {:?}", view.strides());
            assert!(
                view.zip_map3(&row, &column, total!())?.to_vec()? == expected,
                "from {label}"
            );
            view.zip_map3_in_place(&row, &column, total!())?;
            assert!(view.to_vec()? == expected, "over {label}");
            x.map_into(&mut view, |x| x)?;
            assert!(view.to_vec()? == values, "into {label}");
            let both = view.zip_map(&view, |a, b| a + a - b)?;
            assert!(both.to_vec()? == values, "from two of {label}");
            // Beside a row-major input, one may be packed where the results will be.
            let beside = view.zip_map3(&sums, &column, |x, sum, column| sum - x - column)?;
            assert!(beside.to_vec()? == rests, "beside {label}");
            let mut updated = sums.to_contiguous()?;
            updated.zip_map3_in_place(&view, &column, |sum, x, column| sum - x - column)?;
            assert!(updated.to_vec()? == rests, "updated by {label}");
            sums.zip_map3_into(&column, &x, &mut view, |sum, column, x| sum - x - column)?;
            assert!(view.to_vec()? == rests, "from a column into {label}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn pixels_are_right_when_mirrored_thinned_or_in_reverse() -> Result<()> {
    for (channels, width) in [(3, 1), (3, 70), (4, 70), (3, 1500), (4, 1501)] {
        let image = filled::<u8>(&[5, width, channels], |bits| f64::from(bits % 256))?;
        let (bytes, colours) = (image.to_vec()?, || image.view().slice(2, ..3));
        let cases: [(_, &dyn Fn(usize, usize) -> usize); 4] = [
            (colours()?, &|x, colour| x * channels + colour),
            (colours()?.reverse(2)?, &|x, colour| {
                x * channels + 2 - colour
            }),
            (colours()?.reverse(1)?, &|x, colour| {
                (width - 1 - x) * channels + colour
            }),
            (colours()?.step_by(1, 2)?, &|x, colour| {
                2 * x * channels + colour
            }),
        ];
        for (view, place) in cases {
            let row = view.shape()[1] * 3;
            let byte = |i: usize| bytes[i / row * width * channels + place(i % row / 3, i % 3)];
            let expected = Vec::from_iter((0..5 * row).map(byte));
            assert!(
                view.map(|x| x)?.to_vec()? == expected,
                "{:?}",
                view.strides()
            );
            assert!(
                view.to_contiguous()?.to_vec()? == expected,
                "{:?}",
                view.strides()
            );
        }
    }
    Ok(())
}

#[test]
fn maps_of_bytes_are_right_in_every_layout() -> Result<()> {
    check_maps::<u8>()
}

#[test]
fn maps_of_halves_are_right_in_every_layout() -> Result<()> {
    check_maps::<bf16>()
}

#[test]
fn maps_of_f32_are_right_in_every_layout() -> Result<()> {
    check_maps::<f32>()
}

#[test]
fn every_half_is_widened_and_its_neighbours_narrowed_as_the_half_crate_does() -> Result<()> {
    macro_rules! check {
        ($half:ty, $cpu:expr) => {
            let halves: Vec<_> = (0..=u16::MAX).map(<$half>::from_bits).collect();
            let singles = Buffer::from_slice($cpu, &halves)?.cast::<f32>()?.to_vec()?;
            let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            assert!(
                halves
                    .iter()
                    .zip(&singles)
                    .all(|(half, &single)| same(half.to_f32(), single))
            );

            let near = |single: &f32| {
                [0, 1, 0xfff, 0x1000, 0x1001, 0x7fff, 0x8000, 0x8001]
                    .map(|low| f32::from_bits(single.to_bits() | low))
            };
            let singles: Vec<_> = singles.iter().flat_map(near).collect();
            let mut found = Buffer::<$half, _>::zeros($cpu, &[singles.len()])?;
            Buffer::from_slice($cpu, &singles)?.map_into(&mut found, |x| x.cast())?;
            let found = found.to_vec()?;
            assert!(
                singles
                    .iter()
                    .zip(found)
                    .all(|(&single, half)| same(<$half>::from_f32(single).to_f32(), half.to_f32()))
            );
        };
    }
    for cpu in &[Cpu::new(), Cpu::new().portable()] {
        check!(f16, cpu);
        check!(bf16, cpu);
    }
    Ok(())
}

fn check_updates<T: Number>() -> Result<()> {
    for len in (1..70).chain([97, 127, 129, 160, 193, 255, 256, 300, 511, 513, 640, 1000]) {
        let before = filled::<T>(&[3, len + 70], |bits| f64::from(bits % 50))?;
        for start in [0, 1, 7, 16, 33, 63] {
            let (mut x, columns) = (before.to_contiguous()?, start..start + len);
            let mut view = x.view_mut().slice(1, columns.clone())?;
            view.map_in_place(|x| x + T::one())?;
            let expected = before
                .to_vec()?
                .into_iter()
                .enumerate()
                .map(|(i, x)| x + T::lit(f64::from(columns.contains(&(i % (len + 70))))));
            assert!(x.to_vec()?.into_iter().eq(expected), "{columns:?}");
        }
    }
    Ok(())
}

#[test]
fn an_element_is_updated_once_wherever_its_row_starts_and_ends() -> Result<()> {
    check_updates::<u8>()?;
    check_updates::<f16>()?;
    check_updates::<f32>()?;
    check_updates::<f64>()
}
