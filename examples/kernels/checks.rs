//! Runs each kernel of the gallery, and compares its result with a plain loop's.

use devbuf::num_complex::Complex;
use devbuf::prelude::*;

use super::gallery::*;

/// Checks a kernel on a device, and panics if its result is wrong.
pub type Check<D> = fn(&D) -> Result<()>;

pub fn all<D: Compute>() -> [(&'static str, Check<D>); 10] {
    [
        ("sparse product", check_csr_product),
        ("histogram", check_histogram),
        ("heat stencil", check_heat_step),
        ("k-means step", check_k_means),
        ("Adam step", check_adam),
        ("Mandelbrot", check_escape),
        ("n-body", check_gravity),
        ("complex product", check_complex_product),
        ("softmax", check_softmax),
        ("layer norm", check_layer_norm),
    ]
}

/// Scattered values from -1 to 1, on the host and on the device.
fn sample<D: Device>(
    device: &D,
    shape: &[usize],
    seed: usize,
) -> Result<(Vec<f32>, Buffer<f32, D>)> {
    let value = |at: usize| ((at * at + at * 7919 + seed * 1237) % 2003) as f32 / 1001.0 - 1.0;
    let values: Vec<f32> = (0..shape.iter().product()).map(value).collect();
    let buffer = Buffer::from_slice(device, &values)?.into_shape(shape)?;
    Ok((values, buffer))
}

#[track_caller]
fn assert_close(found: Vec<f32>, expected: impl IntoIterator<Item = f32>) {
    let expected: Vec<f32> = expected.into_iter().collect();
    let scale = expected
        .iter()
        .fold(0.0, |most, value| value.abs().max(most));
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= 1e-5 * scale,
            "element {at} is {found}, not {expected}"
        );
    }
}

fn check_csr_product<D: Compute>(device: &D) -> Result<()> {
    let starts: Vec<u32> = (0..=200).map(|row| row * row / 40).collect();
    let columns: Vec<u32> = (0..starts[200]).map(|k| k * 37 % 150).collect();
    let (values, on_device) = sample(device, &[columns.len()], 0)?;
    let ((x, vector), mut y) = (sample(device, &[150], 1)?, Buffer::zeros(device, &[200])?);
    let upload = |indices: &[u32]| Buffer::from_slice(device, indices);
    csr_product(
        &mut y,
        &upload(&starts)?,
        &upload(&columns)?,
        &on_device,
        &vector,
    )?;

    let term = |k: u32| values[k as usize] * x[columns[k as usize] as usize];
    assert_close(
        y.to_vec()?,
        starts
            .windows(2)
            .map(|row| (row[0]..row[1]).map(term).sum()),
    );
    Ok(())
}

fn check_histogram<D: Compute>(device: &D) -> Result<()> {
    let pixels: Vec<u8> = (0..5000u32).map(|at| (at * at / 7) as u8).collect();
    let mut counts = Buffer::zeros(device, &[256])?;
    histogram(&mut counts, &Buffer::from_slice(device, &pixels)?)?;

    let mut expected = [0; 256];
    pixels
        .iter()
        .for_each(|&pixel| expected[usize::from(pixel)] += 1);
    assert_eq!(counts.to_vec()?, expected);
    Ok(())
}

fn check_heat_step<D: Compute>(device: &D) -> Result<()> {
    let (height, width) = (23, 71);
    let (now, plate) = sample(device, &[height, width], 0)?;
    let mut next = Buffer::zeros(device, plate.shape())?;
    heat_step(&mut next, &plate, 0.2)?;

    let at = |i: usize, j: usize| now[i.min(height - 1) * width + j.min(width - 1)];
    let expected = (0..now.len()).map(|flat| {
        let (i, j) = (flat / width, flat % width);
        let around = at(i.max(1) - 1, j) + at(i + 1, j) + at(i, j.max(1) - 1) + at(i, j + 1);
        at(i, j) + 0.2 * (around - 4.0 * at(i, j))
    });
    assert_close(next.to_vec()?, expected);
    Ok(())
}

fn check_k_means<D: Compute>(device: &D) -> Result<()> {
    let (points, cloud) = sample(device, &[300, 3], 0)?;
    let (before, mut centres) = sample(device, &[5, 3], 1)?;
    let (mut sums, mut counts) = (
        Buffer::zeros(device, &[5, 3])?,
        Buffer::zeros(device, &[5])?,
    );
    assign_points(&mut sums, &mut counts, &cloud, &centres)?;
    move_centres(&mut centres, &sums, &counts)?;

    let mut clusters = vec![Vec::new(); 5];
    for point in points.chunks(3) {
        let distance = |centre: usize| -> f32 {
            (0..3)
                .map(|axis| (point[axis] - before[3 * centre + axis]).powi(2))
                .sum()
        };
        let nearest = (0..5).min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        clusters[nearest.expect("there are centres")].push(point);
    }
    let expected = (0..15).map(|at| match &clusters[at / 3][..] {
        [] => before[at],
        members => members.iter().map(|point| point[at % 3]).sum::<f32>() / members.len() as f32,
    });
    assert_close(centres.to_vec()?, expected);
    Ok(())
}

fn check_adam<D: Compute>(device: &D) -> Result<()> {
    let (mut expected, mut weights) = sample(device, &[500], 0)?;
    let (mut means, mut squares) = (
        Buffer::zeros(device, &[500])?,
        Buffer::zeros(device, &[500])?,
    );
    let mut moments = [(0.0, 0.0); 500];
    for step in 1..=3 {
        let (gradients, on_device) = sample(device, &[500], step as usize)?;
        adam(
            &mut weights,
            &mut means,
            &mut squares,
            &on_device,
            adam_rate(0.01, step) as f32,
        )?;

        for ((weight, (m, v)), g) in expected.iter_mut().zip(&mut moments).zip(gradients) {
            (*m, *v) = (0.9 * *m + 0.1 * g, 0.999 * *v + 0.001 * g * g);
            let rate = 0.01 * (1.0 - 0.999f32.powi(step)).sqrt() / (1.0 - 0.9f32.powi(step));
            *weight -= rate * *m / (v.sqrt() + 1e-8);
        }
    }
    assert_close(weights.to_vec()?, expected);
    Ok(())
}

type Axes = [Vec<f32>; 2];

/// The steps for each of 3 × 2 squares of `side` pixels, and the pixels' coordinates.
pub fn mandelbrot<D: Compute>(
    device: &D,
    side: usize,
    limit: u32,
) -> Result<(Buffer<u32, D>, Axes)> {
    let axis = |from: f32, len| Vec::from_iter((0..len).map(|at| from + at as f32 / side as f32));
    let (re, im) = (axis(-2.0, 3 * side), axis(-1.0, 2 * side));
    let mut steps = Buffer::zeros(device, &[im.len(), re.len()])?;
    let column = Buffer::from_slice(device, &im)?.into_shape(&[im.len(), 1])?;
    escape(
        &mut steps,
        &Buffer::from_slice(device, &re)?,
        &column,
        limit,
    )?;
    Ok((steps, [re, im]))
}

/// A device may fuse a product with a sum, and over many steps the orbits would then part.
fn check_escape<D: Compute>(device: &D) -> Result<()> {
    let (steps, [re, im]) = mandelbrot(device, 16, 12)?;
    let points = im
        .iter()
        .flat_map(|&im| re.iter().map(move |&re| Complex::new(re, im)));
    let expected = points.map(|c| {
        let orbit = std::iter::successors(Some(Complex::<f32>::ZERO), |z| Some(z * z + c));
        orbit.take(12).take_while(|z| z.norm_sqr() <= 4.0).count() as u32
    });
    assert_eq!(steps.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

fn check_gravity<D: Compute>(device: &D) -> Result<()> {
    let count = 70;
    let (state, bodies) = sample(device, &[4, count], 0)?;
    let mut accelerations = Buffer::zeros(device, &[count, 3])?;
    gravity(&mut accelerations, &bodies, 0.01)?;

    let mut expected = vec![0.0; 3 * count];
    for (i, j) in (0..count).flat_map(|i| (0..count).map(move |j| (i, j))) {
        let gap = [0, count, 2 * count].map(|row| state[row + j] - state[row + i]);
        let squared = gap.iter().map(|gap| gap * gap).sum::<f32>() + 0.01;
        for axis in 0..3 {
            expected[3 * i + axis] += state[3 * count + j] * gap[axis] / squared.powf(1.5);
        }
    }
    assert_close(accelerations.to_vec()?, expected);
    Ok(())
}

fn check_complex_product<D: Compute>(device: &D) -> Result<()> {
    let a: Vec<_> = (0..100)
        .map(|at| Complex::from_polar(2.0, at as f32))
        .collect();
    let b: Vec<_> = a.iter().map(|a| a.exp()).collect();
    let mut product = Buffer::zeros(device, &[100])?;
    complex_product(
        &mut product,
        &Buffer::from_slice(device, &a)?,
        &Buffer::from_slice(device, &b)?,
    )?;

    let parts = |z: Complex<f32>| [z.re, z.im];
    let found = product.to_vec()?.into_iter().flat_map(parts).collect();
    assert_close(found, a.iter().zip(&b).flat_map(|(a, b)| parts(a * b)));
    Ok(())
}

fn check_softmax<D: Compute>(device: &D) -> Result<()> {
    let (scores, x) = sample(device, &[7, 300], 0)?;
    let mut out = Buffer::zeros(device, x.shape())?;
    softmax(&mut out, &x)?;

    let expected = scores.chunks(300).flat_map(|row| {
        let total: f32 = row.iter().map(|score| score.exp()).sum();
        row.iter().map(move |score| score.exp() / total)
    });
    assert_close(out.to_vec()?, expected);
    Ok(())
}

fn check_layer_norm<D: Compute>(device: &D) -> Result<()> {
    let (values, x) = sample(device, &[7, 300], 0)?;
    let (gain, bias) = (sample(device, &[300], 1)?, sample(device, &[300], 2)?);
    let mut out = Buffer::zeros(device, x.shape())?;
    layer_norm(&mut out, &x, &gain.1, &bias.1, 1e-5)?;

    let (gain, bias) = (&gain.0, &bias.0);
    let expected = values.chunks(300).flat_map(|row| {
        let mean = row.iter().sum::<f32>() / 300.0;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / 300.0;
        (0..300).map(move |j| (row[j] - mean) / (variance + 1e-5).sqrt() * gain[j] + bias[j])
    });
    assert_close(out.to_vec()?, expected);
    Ok(())
}
