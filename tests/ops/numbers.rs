//! Values that NumPy does not settle.

use devbuf::ops;
use devbuf::prelude::*;

use crate::scaled;

pub fn long_running_totals_stay_accurate<D: Backend>(device: &D) -> Result<()> {
    let len = scaled::<D>(3_000_000, 10_000);
    let last = |totals: Buffer<f32, D>| totals.scalar_at(&[len - 1])?.get();
    let total = last(ops::cumulative_sum(
        &Buffer::full(device, &[len], 0.1f32)?,
        0,
    )?)?;
    // A plain loop is off by more than a hundredth.
    assert!((total / (len as f32 * 0.1) - 1.0).abs() < 1e-4, "{total}");
    // In its own type it would stop at 256.
    let ones = Buffer::full(device, &[4096], bf16::ONE)?;
    assert_eq!(
        ops::cumulative_sum(&ones, 0)?.to_vec()?[4095],
        bf16::lit(4096.0)
    );
    Ok(())
}

pub fn a_running_product_survives_what_its_parts_would_not<D: Backend>(device: &D) -> Result<()> {
    let [tiny, huge] = [-100, 100].map(|power| 2f32.powi(power));
    let factors = Buffer::from_slice(device, &[tiny, huge, huge, tiny].repeat(700))?;
    assert_eq!(
        ops::cumulative_prod(&factors, 0)?.to_vec()?,
        [tiny, 1.0, huge, 1.0].repeat(700)
    );
    let mut factors = vec![huge; 3000];
    factors[0] = 0.0;
    assert_eq!(
        ops::cumulative_prod(&Buffer::from_slice(device, &factors)?, 0)?.to_vec()?,
        [0.0; 3000]
    );
    Ok(())
}

pub fn extreme_floats_give_what_numpy_does<D: Backend>(device: &D) -> Result<()> {
    let huge = Buffer::from_slice(device, &[1e30f32, 2e30])?;
    assert_eq!(ops::var(&huge, &[0], 0)?.to_vec()?, [f32::INFINITY]);
    assert_eq!(ops::arange(device, 0.0f32, 1e-30, 1e30)?.to_vec()?, [0.0]);
    assert_eq!(ops::arange(device, 0.0f32, 0.3, 0.1)?.len(), 3);
    let widest = ops::linspace(device, f32::MIN, f32::MAX, 3)?;
    assert_eq!(widest.to_vec()?, [f32::MIN, 0.0, f32::MAX]);
    Ok(())
}

pub fn any_element_type_moves_whole<D: Backend>(device: &D) -> Result<()> {
    let mut pixels = Buffer::from_slice(device, &[[1u8, 2, 3], [4, 5, 6], [7, 8, 9]])?;
    let indices = Buffer::from_slice(device, &[2, 0])?;
    let taken = ops::take(&pixels.view().reverse(0)?, &indices, 0)?;
    assert_eq!(taken.to_vec()?, [[1, 2, 3], [7, 8, 9]]);
    ops::scatter(&mut pixels, &indices, &taken, 0)?;
    assert_eq!(pixels.to_vec()?, [[7, 8, 9], [4, 5, 6], [1, 2, 3]]);
    Ok(())
}

#[test]
fn threads_change_no_bits() -> Result<()> {
    let results = |cpu: Cpu| -> Result<Vec<Vec<f32>>> {
        let mut random = ops::Random::new(3);
        let x = random.normal::<f32, _>(&cpu, &[3000, 100])?;
        let (flat, mut table) = (
            x.view().reshape(&[300_000])?,
            Buffer::zeros(&cpu, &[7, 100])?,
        );
        ops::scatter_add(&mut table, &random.integers(&cpu, 0..7, &[3000])?, &x, 0)?;
        let results = [
            ops::cumulative_sum(&x, 0)?,
            ops::cumulative_sum(&x, 1)?,
            ops::sort(&flat, 0)?,
            ops::extract(&x, &x.map(|x| x.gt(0.0))?)?,
            ops::var(&x, &[0], 0)?,
            table,
        ];
        results.iter().map(|result| result.to_vec()).collect()
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(5)
        .build()
        .unwrap();
    assert!(pool.install(|| results(Cpu::new()))? == results(Cpu::new().with_threads(1))?);
    Ok(())
}

pub fn long_rows_sort_by_every_byte_and_keep_ties_in_order<D: Backend>(device: &D) -> Result<()> {
    fn check<T: Integer + Ord, D: Backend>(x: &Buffer<T, D>) -> Result<()> {
        let (values, len) = (x.to_vec()?, x.shape()[1]);
        let (mut sorted, mut order) = (Vec::new(), Vec::new());
        for row in values.chunks(len) {
            let mut places = Vec::from_iter(0..len as i64);
            places.sort_by_key(|&at| row[at as usize]);
            sorted.extend(places.iter().map(|&at| row[at as usize]));
            order.extend(places);
        }
        assert!(ops::sort(x, 1)?.to_vec()? == sorted, "{:?}", x.shape());
        assert!(ops::argsort(x, 1)?.to_vec()? == order, "{:?}", x.shape());
        Ok(())
    }
    // On a GPU these end within a tile, and with one.
    for shape in [
        [2, scaled::<D>(100_003, 4099)],
        [1, scaled::<D>(24_576, 8192)],
    ] {
        let wide = ops::Random::new(3).integers(device, i64::MIN..i64::MAX, &shape)?;
        check(&wide.map(|x| x.lt(0).select(x, i64::MAX).cast::<i32>())?)?;
        if shape[0] > 1 {
            check(&wide)?;
        }
    }
    Ok(())
}
