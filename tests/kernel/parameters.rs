//! Each kind of parameter, with any layout.

use devbuf::kernel::{Array, Atomic, RowMut, kernel, position};
use devbuf::prelude::*;

use crate::cases::{Placed, arrangements, for_all, noise, scaled, shaped, shapes, with_f64};

pub fn elements_and_arrays_take_any_strides<D: Compute>(device: &D) -> Result<()> {
    #[kernel]
    fn mix(total: &mut i64, low: &mut u8, x: i16, cube: Array<i32, 3>) {
        let (at, [a, b, c]) = (x as u16 as usize, cube.shape());
        *total += cube[[at % a, at % b, at % c]] as i64;
        if x > 0 {
            *low = x as u8;
        }
    }

    let layouts = [false, false, true, true].map(arrangements);
    for_all(
        scaled::<D>(150, 12),
        (shapes(scaled::<D>(40_000, 900)), layouts),
        |(shape, layouts)| {
            let mut total = Placed::new(device, &shape, &layouts[0], |at| at as i64)?;
            let mut low = Placed::new(device, &shape, &layouts[1], |at| at as u8)?;
            let x = Placed::new(device, &shape, &layouts[2], |at| noise(at) as i16)?;
            let cube = Placed::new(device, &[2, 3, 5], &layouts[3], |at| noise(at) as i32)?;
            mix(
                &mut total.view_mut()?,
                &mut low.view_mut()?,
                &x.view()?,
                &cube.view()?.broadcast(&[2, 3, 5])?,
            )?;

            let chosen = |at: usize| cube.at(at % 2 * 15 + at % 3 * 5 + at % 5);
            assert!(
                total.parent.to_vec()?
                    == total.after(|i| total.at(i) + i64::from(chosen(x.at(i) as u16 as usize)))
            );
            assert!(
                low.parent.to_vec()?
                    == low.after(|i| if x.at(i) > 0 {
                        x.at(i) as u8
                    } else {
                        low.at(i)
                    })
            );
            Ok(())
        },
    );
    Ok(())
}

pub fn sixteen_parameters_are_scalars_or_buffers(device: &impl Compute) -> Result<()> {
    macro_rules! digits {
        ($($name:ident)*) => {
            #[kernel]
            fn digits(number: &mut u64, $($name: u8),*) {
                $(*number = *number * 10 + $name as u64;)*
            }
        };
    }
    digits!(a b c d e f g h i j k l m n o p);

    let (row, column) = (
        shaped(device, &[1, 2], &[2])?,
        shaped(device, &[3, 4], &[2, 1])?,
    );
    let (r, c, one) = (&row, &column, &Scalar::new(device, 5)?);
    let mut number = Buffer::zeros(device, &[2, 2])?;
    digits(
        &mut number,
        r,
        c,
        one,
        9,
        r,
        c,
        r.view().reverse(0)?,
        0,
        r,
        c,
        r,
        c,
        r,
        c,
        r,
        c,
    )?;
    let expected = [
        1359_1320_1313_1313,
        2359_2310_2323_2323,
        1459_1420_1414_1414,
        2459_2410_2424_2424,
    ];
    assert_eq!(number.to_vec()?, expected);
    Ok(())
}

pub fn positions_follow_the_shape_not_the_memory<D: Compute>(device: &D) -> Result<()> {
    #[kernel]
    fn ravel(flat: &mut u64, lens: &[usize]) {
        *flat = 0;
        for axis in 0..lens.len() {
            *flat = *flat * lens[axis] as u64 + position(axis) as u64;
        }
    }

    #[kernel]
    fn corner(code: &mut u64) {
        *code = (position(0) * 1_000_000 + position(1)) as u64;
    }

    for_all(
        scaled::<D>(150, 12),
        (shapes(scaled::<D>(100_000, 900)), arrangements(false)),
        |(shape, layout)| {
            let mut out = Placed::new(device, &shape, &layout, |_| u64::MAX)?;
            let lens = Vec::from_iter(shape.iter().map(|&len| len as u64));
            ravel(&mut out.view_mut()?, &Buffer::from_slice(device, &lens)?)?;
            assert!(out.parent.to_vec()? == out.after(|flat| flat as u64));
            if let [_, width, ref rest @ ..] = shape[..] {
                corner(&mut out.view_mut()?)?;
                let inner: usize = rest.iter().product();
                let code = |flat| (flat / inner / width * 1_000_000 + flat / inner % width) as u64;
                assert!(out.parent.to_vec()? == out.after(code));
            }
            Ok(())
        },
    );
    Ok(())
}

pub fn atomics_combine_with_what_was_there<D: Compute>(device: &D) -> Result<()> {
    #[kernel]
    fn extremes<T: Number>(
        sums: Array<Atomic<T>, 2>,
        least: &[Atomic<T>],
        most: &[Atomic<T>],
        x: T,
    ) {
        let at = position(0);
        sums[[at % 2, at % 3]].add(x);
        least[at % 2].min(x);
        most[at % 2].max(x);
    }

    #[kernel]
    fn masks<T: Integer>(all: &[Atomic<T>], any: &[Atomic<T>], odd: &[Atomic<T>], x: T) {
        all[0].and(x);
        any[0].or(x);
        odd[0].xor(x);
    }

    fn numbers<T: Number, D: Compute>(device: &D, least: f64) -> Result<()> {
        let len = scaled::<D>(600_000, 3600);
        let x = Vec::from_iter((0..len).map(|at| T::lit(least + (at % 6) as f64)));
        let [mut sums, mut low, mut high] =
            [6, 2, 2].map(|len| Buffer::full(device, &[len], T::one()).unwrap());
        let mut table = sums.view_mut().reshape(&[3, 2])?.transpose();
        extremes(
            &mut table,
            &mut low,
            &mut high,
            &Buffer::from_slice(device, &x)?,
        )?;
        let sum = |value: f64| T::lit(1.0 + (least + value) * (len / 6) as f64);
        assert_eq!(table.to_vec()?, [0.0, 4.0, 2.0, 3.0, 1.0, 5.0].map(sum));
        assert_eq!(
            low.to_vec()?,
            [least, least + 1.0].map(|value| T::lit(value.min(1.0)))
        );
        assert_eq!(high.to_vec()?, [least + 4.0, least + 5.0].map(T::lit));
        Ok(())
    }

    fn bits<T: Integer, D: Compute>(device: &D) -> Result<()> {
        let mut x = vec![T::lit(6.0); scaled::<D>(600_000, 3600)];
        x[77] = T::lit(12.0);
        let [mut all, mut any, mut odd] =
            [7.0, 1.0, 1.0].map(|first| Buffer::full(device, &[1], T::lit(first)).unwrap());
        masks(
            &mut all,
            &mut any,
            &mut odd,
            &Buffer::from_slice(device, &x)?,
        )?;
        assert_eq!(
            [all.to_vec()?, any.to_vec()?, odd.to_vec()?].concat(),
            [4.0, 15.0, 11.0].map(T::lit)
        );
        Ok(())
    }

    numbers::<i32, D>(device, -3.0)?;
    numbers::<u32, D>(device, 2.0)?;
    numbers::<f32, D>(device, -3.0)?;
    numbers::<i64, D>(device, -3.0)?;
    numbers::<u64, D>(device, 2.0)?;
    bits::<i32, D>(device)?;
    bits::<u64, D>(device)?;
    with_f64(numbers::<f64, D>(device, -3.0))
}

pub fn bools_and_sizes_are_passed(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn choose(y: &mut usize, mask: bool, is_inverted: bool, size: usize) {
        *y = if mask != is_inverted { size } else { 0 };
    }

    let mask = Buffer::from_slice(device, &[0u8, 1, 200])?.into_reinterpreted::<Bool>()?;
    let mut y = Buffer::zeros(device, &[3])?;
    choose(&mut y, &mask, true, usize::MAX)?;
    assert_eq!(y.to_vec()?, [u64::MAX, 0, 0]);
    Ok(())
}

pub fn nothing_runs_for_an_empty_shape(device: &impl Compute) -> Result<()> {
    #[kernel]
    fn first(y: &mut i32, out: RowMut<i32>, x: &[i32]) {
        *y = x.get(0).unwrap_or(7) + out.len() as i32;
        out.fill(|j| x[j]);
    }

    let none = Buffer::zeros(device, &[0])?;
    first(
        &mut Buffer::zeros(device, &[0])?,
        &mut Buffer::zeros(device, &[0, 4])?,
        &none,
    )?;
    let mut y = Buffer::zeros(device, &[2])?;
    first(&mut y, &mut Buffer::zeros(device, &[2, 0])?, &none)?;
    assert_eq!(y.to_vec()?, [7, 7]);
    Ok(())
}
