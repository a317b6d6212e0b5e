//! Ten algorithms, each written once for every device.

use devbuf::compute::Computed;
use devbuf::kernel::{Array, Atomic, Row, RowMut, across, helper, kernel, position};
use devbuf::num_complex::Complex;
use devbuf::prelude::*;

/// Multiplies `x` by a matrix in compressed sparse rows.
#[kernel]
pub fn csr_product<T: Float>(y: &mut T, starts: &[u32], columns: &[u32], values: &[T], x: &[T]) {
    let row = position(0);
    let mut total = T::lit(0.0);
    for k in starts[row] as usize..starts[row + 1] as usize {
        total += values[k] * x[columns[k] as usize];
    }
    *y = total;
}

#[kernel]
pub fn histogram(counts: &[Atomic<u32>], value: u8) {
    counts[value as usize].add(1);
}

/// Diffuses heat in a plate whose edges are insulated.
#[kernel]
pub fn heat_step<T: Float>(next: &mut T, now: Array<T, 2>, rate: T) {
    let (i, j) = (position(0), position(1));
    let here = now[[i, j]];
    // `0 - 1` wraps, and so is out of range too.
    let vertical = now.get([i - 1, j]).unwrap_or(here) + now.get([i + 1, j]).unwrap_or(here);
    let horizontal = now.get([i, j - 1]).unwrap_or(here) + now.get([i, j + 1]).unwrap_or(here);
    *next = here + rate * (vertical + horizontal - T::lit(4.0) * here);
}

/// The first half of a step of k-means: adds each point to its nearest centre's cluster.
#[kernel]
pub fn assign_points<T: Float>(
    sums: Array<Atomic<Computed<T>>, 2>,
    counts: &[Atomic<u32>],
    point: Row<T>,
    centres: Array<T, 2>,
) {
    let (mut nearest, mut least) = (0, T::infinity());
    for centre in 0..centres.shape()[0] {
        let mut distance = T::zero();
        for axis in 0..point.len() {
            distance += square(point[axis] - centres[[centre, axis]]);
        }
        if distance < least {
            (nearest, least) = (centre, distance);
        }
    }
    counts[nearest].add(1);
    for axis in 0..point.len() {
        sums[[nearest, axis]].add(point[axis].cast());
    }
}

/// The second half. A centre with no points stays where it is.
#[kernel]
pub fn move_centres<T: Float>(centre: &mut T, sum: Computed<T>, counts: &[u32]) {
    let count = counts[position(0)];
    if count > 0 {
        *centre = sum.cast::<T>() / count.cast::<T>();
    }
}

#[helper]
fn square<T: Float>(x: T) -> T {
    x * x
}

const DECAYS: [f64; 2] = [0.9, 0.999];

/// One step of the Adam optimiser.
#[kernel]
pub fn adam<T: Float>(weight: &mut T, mean: &mut T, square_mean: &mut T, gradient: T, rate: T) {
    let (decay, square_decay) = (T::lit(DECAYS[0]), T::lit(DECAYS[1]));
    *mean += (T::one() - decay) * (gradient - *mean);
    *square_mean += (T::one() - square_decay) * (square(gradient) - *square_mean);
    *weight -= rate * *mean / (square_mean.sqrt() + T::lit(1e-8));
}

/// The rate for a step, counted from 1, which makes up for means that start at zero.
pub fn adam_rate(rate: f64, step: i32) -> f64 {
    rate * (1.0 - DECAYS[1].powi(step)).sqrt() / (1.0 - DECAYS[0].powi(step))
}

/// Counts the steps until a point leaves the Mandelbrot set's disc.
#[kernel]
pub fn escape<T: Float>(steps: &mut u32, re: T, im: T, limit: u32) {
    let (mut x, mut y, mut n) = (T::zero(), T::zero(), 0);
    while n < limit && x * x + y * y <= T::lit(4.0) {
        (x, y) = (x * x - y * y + re, T::lit(2.0) * x * y + im);
        n += 1;
    }
    *steps = n;
}

/// The acceleration of each body by all of them. `bodies` has rows for x, y, z and the mass.
#[kernel]
pub fn gravity<T: Float>(acceleration: RowMut<T>, bodies: Array<T, 2>, softening: T) {
    let i = position(0);
    let (x, y, z) = (bodies[[0, i]], bodies[[1, i]], bodies[[2, i]]);
    let total = across(bodies.shape()[1]).sum(|j| {
        let (dx, dy, dz) = (bodies[[0, j]] - x, bodies[[1, j]] - y, bodies[[2, j]] - z);
        let squared = dx * dx + dy * dy + dz * dz + softening;
        let pull = bodies[[3, j]] / (squared * squared.sqrt());
        [dx * pull, dy * pull, dz * pull]
    });
    for axis in 0..3 {
        acceleration[axis] = total[axis];
    }
}

#[kernel]
pub fn complex_product<T: Float>(product: &mut Complex<T>, a: Complex<T>, b: Complex<T>) {
    *product = a * b;
}

#[kernel]
pub fn softmax<T: Float>(out: RowMut<T>, x: Row<T>) {
    let top = across(x.len()).max(|j| x[j]);
    out.fill(|j| (x[j] - top).exp());
    let scale = across(out.len()).sum(|j| out[j]).recip();
    out.update(|_, weight| weight * scale);
}

#[kernel]
pub fn layer_norm<T: Float>(out: RowMut<T>, x: Row<T>, gain: &[T], bias: &[T], epsilon: T) {
    let count = x.len().cast::<T>();
    let mean = across(x.len()).sum(|j| x[j]) / count;
    let variance = across(x.len()).sum(|j| square(x[j] - mean)) / count;
    let scale = (variance + epsilon).sqrt().recip();
    out.fill(|j| (x[j] - mean) * scale * gain[j] + bias[j]);
}
