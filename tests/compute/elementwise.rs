//! Maps and zips over layouts, lengths and kinds of expression.

use devbuf::prelude::*;

use crate::cases::{Placed, arrangements, for_all, noise, scaled, shaped, shapes};

pub fn mixed_zips_match_the_reference_on_any_layout<D: Backend>(device: &D) -> Result<()> {
    let inputs = [(); 3].map(|()| arrangements(true));
    let cases = (shapes(scaled::<D>(3000, 600)), inputs, arrangements(false));
    for_all(scaled::<D>(200, 12), cases, |(shape, [a, b, c], out)| {
        let a = Placed::new(device, &shape, &a, |i| noise(i) as u8)?;
        let b = Placed::new(device, &shape, &b, |i| {
            f16::from_f32((noise(i) % 999) as f32)
        })?;
        let c = Placed::new(device, &shape, &c, |i| i64::from(noise(i) >> 8))?;
        let mut out = Placed::new(device, &shape, &out, |_| -1)?;
        a.view()?
            .zip_map3_into(&b.view()?, &c.view()?, &mut out.view_mut()?, |a, b, c| {
                a.cast::<i32>() * b.cast::<i32>() + (c ^ element_index()).cast::<i32>()
            })?;
        let expected = out
            .after(|i| i32::from(a.at(i)) * b.at(i).to_f32() as i32 + (c.at(i) ^ i as i64) as i32);
        assert_eq!(out.parent.to_vec()?, expected);
        Ok(())
    });
    Ok(())
}

fn check_in_place<T: Float, D: Backend>(device: &D) {
    let cases = (
        shapes(scaled::<D>(3000, 600)),
        arrangements(false),
        arrangements(true),
    );
    for_all(scaled::<D>(100, 6), cases, |(shape, x, y)| {
        let small = |i| T::lit(f64::from(noise(i) % 100));
        let (mut x, y) = (
            Placed::new(device, &shape, &x, small)?,
            Placed::new(device, &shape, &y, small)?,
        );
        x.view_mut()?
            .zip_map_in_place(&y.view()?, |x, y| x * T::lit(3.0) - y)?;
        assert_eq!(
            x.parent.to_vec()?,
            x.after(|i| x.at(i) * T::lit(3.0) - y.at(i))
        );
        Ok(())
    });
}

pub fn in_place_maps_match_the_reference_on_any_layout<D: Backend>(device: &D) -> Result<()> {
    check_in_place::<f32, D>(device);
    check_in_place::<f16, D>(device);
    Ok(())
}

pub fn every_tail_length_and_alignment_is_right<D: Backend>(device: &D) -> Result<()> {
    let values: Vec<f32> = (0..1100).map(|i| i as f32).collect();
    let x = Buffer::from_slice(device, &values)?;
    for len in (0..scaled::<D>(140, 20)).chain([255, 257, 1023, 1024, 1025]) {
        let (from, to) = if len % 2 == 0 {
            (0, 0)
        } else {
            (len % 5, len % 3)
        };
        let mut out = Buffer::<f32, D>::zeros(device, &[len + 8])?;
        let (source, scale) = (x.view().slice(0, from..from + len)?, len as f32);
        source.map_into(&mut out.view_mut().slice(0, to..to + len)?, |x| {
            x * scale + 1.0
        })?;

        let mut expected = vec![0.0; len + 8];
        (0..len).for_each(|i| expected[to + i] = values[from + i] * scale + 1.0);
        assert_eq!(out.to_vec()?, expected, "at length {len}");
        assert_eq!(
            source.sum()?,
            values[from..from + len].iter().sum::<f32>(),
            "at length {len}"
        );
    }
    Ok(())
}

pub fn four_inputs_broadcast_together(device: &impl Backend) -> Result<()> {
    let a = shaped(device, &[1000i32, 2000], &[2, 1, 1])?;
    let b = shaped(device, &[100u16, 200], &[2, 1])?;
    let c = shaped(device, &[10.0f32, 20.0], &[2])?;
    let d = shaped(device, &[-1i8], &[])?;
    fn add(
        a: Expr<i32, impl Node>,
        b: Expr<u16, impl Node>,
        c: Expr<f32, impl Node>,
        d: Expr<i8, impl Node>,
    ) -> Expr<i32, impl Node> {
        a + b.cast::<i32>() + c.cast::<i32>() + d.cast::<i32>()
    }
    let expected = [1109, 1119, 1209, 1219, 2109, 2119, 2209, 2219];

    let mut sum = a.zip_map4(&b, &c, &d, add)?;
    assert_eq!(
        (sum.shape(), &sum.to_vec()?[..]),
        (&[2, 2, 2][..], &expected[..])
    );

    let mut twice = Buffer::zeros(device, &[2, 2, 2, 2])?;
    a.zip_map4_into(&b, &c, &d, &mut twice, add)?;
    assert_eq!(twice.to_vec()?, [expected, expected].concat());

    sum.zip_map4_in_place(&b, &c, &d, add)?;
    assert_eq!(
        sum.to_vec()?,
        [1218, 1238, 1418, 1438, 2218, 2238, 2418, 2438]
    );
    sum.zip_map3_in_place(&a, &d, |sum, a, d| (sum - a) * d.cast::<i32>())?;
    assert_eq!(sum.to_vec()?, [-218, -238, -418, -438].repeat(2));
    Ok(())
}

pub fn halves_of_one_buffer_can_be_input_and_output(device: &impl Backend) -> Result<()> {
    let mut x = shaped(
        device,
        &[1.0f32, 2.0, 0.0, 0.0, 3.0, 4.0, 0.0, 0.0],
        &[2, 4],
    )?;
    let (left, mut right) = x.view_mut().split_at(1, 2)?;
    left.map_into(&mut right, |x| x * 10.0 + 1.0)?;
    assert_eq!(x.to_vec()?, [1.0, 2.0, 11.0, 21.0, 3.0, 4.0, 31.0, 41.0]);
    Ok(())
}

fn scramble(x: Expr<u32, impl Node>) -> Expr<u32, impl Node> {
    (x ^ (x >> 7)) * 0x2545_F491
}

fn scramble_once(x: Expr<u32, impl Node>) -> Expr<u32, impl Node> {
    x.reuse(scramble)
}

/// Applies `$f` once for each token.
macro_rules! repeat {
    ($f:ident, $x:expr;) => { $x };
    ($f:ident, $x:expr; $_first:tt $($rest:tt)*) => { $f(repeat!($f, $x; $($rest)*)) };
}

pub fn deep_expressions_compute_shared_parts_once(device: &impl Backend) -> Result<()> {
    let values: Vec<u32> = (0..700).map(noise).collect();
    let scrambled =
        |x, times| (0..times).fold(x, |x: u32, _| (x ^ (x >> 7)).wrapping_mul(0x2545_F491));
    let x = Buffer::from_slice(device, &values)?;

    // As a tree this has over a thousand leaves.
    let found = x.map(|x| {
        let start = element_index()
            .lt(300)
            .select(x, x.cast::<u8>().cast::<u32>());
        repeat!(scramble, start; 1 2 3 4 5 6 7 8 9 10)
    })?;
    let start = |(i, &x): (usize, &u32)| if i < 300 { x } else { x & 0xFF };
    let expected = values
        .iter()
        .enumerate()
        .map(|pair| scrambled(start(pair), 10));
    assert_eq!(found.to_vec()?, expected.collect::<Vec<_>>());

    // Without `reuse`, this one would have sixteen million.
    let found = x.map(|x| repeat!(scramble_once, x; 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24))?;
    assert_eq!(
        found.to_vec()?,
        values.iter().map(|&x| scrambled(x, 24)).collect::<Vec<_>>()
    );
    Ok(())
}

pub fn nested_reuse_keeps_its_variables_apart(device: &impl Backend) -> Result<()> {
    let x = Buffer::from_slice(device, &[1i32, 5])?;
    let found = x.map(|x| {
        (x + 1).reuse(|a| {
            a.gt(2).reuse(|big| {
                (a * 10).reuse(|b| (b + a).reuse(|c| big.select(c * 1000 + b - a, a - b)))
            })
        })
    })?;
    assert_eq!(found.to_vec()?, [-18, 66054]);
    Ok(())
}

pub fn empty_and_rank_zero_operands_work<D: Backend>(device: &D) -> Result<()> {
    let empty = Buffer::<f32, D>::zeros(device, &[3, 0])?;
    let mut one = shaped(device, &[2.0f32], &[])?;
    assert_eq!(one.zip_map(&empty, |a, b| a + b)?.shape(), [3, 0]);

    one.map_in_place(|x| 1.0 / x)?;
    assert_eq!((one.shape(), one.to_vec()?), (&[][..], vec![0.5]));
    assert_eq!(one.map(|_| constant(7u8))?.to_vec()?, [7]);
    assert_eq!((one.sum()?, one.argmax()?), (0.5, 0));
    Ok(())
}
