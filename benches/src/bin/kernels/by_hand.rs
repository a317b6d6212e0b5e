//! The gallery as one would write it with slices and rayon.

use devbuf::num_complex::Complex;
use rayon::prelude::*;

use crate::work::{CENTRES, ESCAPE_LIMIT};

/// The elements in a parallel piece, so that its inner loop can be vectorised.
const PIECE: usize = 16_384;

pub fn run(kernel: &str, floats: &mut [&mut [f32]], words: &mut [&mut [u32]], len: usize) {
    match (kernel, floats, words) {
        ("csr_product", [y, values, x], [starts, columns]) => {
            csr_product(y, starts, columns, values, x)
        }
        ("histogram", [], [counts, pixels]) => histogram(counts, bytemuck::cast_slice(pixels)),
        ("heat_step", [next, now], []) => heat_step(next, now, len),
        ("k_means", [sums, points, centres], [counts]) => {
            k_means(sums, counts, points, centres, len)
        }
        ("adam", [w, m, v, gradient], []) => adam(w, m, v, gradient),
        ("escape", [re, im], [steps]) => escape(steps, re, im),
        ("gravity", [pulls, bodies], []) => gravity(pulls, bodies),
        ("complex_product", [z, a, b], []) => complex_product(
            bytemuck::cast_slice_mut(z),
            bytemuck::cast_slice(a),
            bytemuck::cast_slice(b),
        ),
        ("softmax", [out, x], []) => softmax(out, x, len),
        ("layer_norm", [out, x, gain, bias], []) => layer_norm(out, x, gain, bias),
        _ => unreachable!("{kernel} has other operands"),
    }
}

fn csr_product(y: &mut [f32], starts: &[u32], columns: &[u32], values: &[f32], x: &[f32]) {
    y.par_iter_mut()
        .zip(starts.par_windows(2))
        .for_each(|(y, row)| {
            let row = row[0] as usize..row[1] as usize;
            let entries = values[row.clone()].iter().zip(&columns[row]);
            *y = entries
                .map(|(value, &column)| value * x[column as usize])
                .sum();
        });
}

fn add_all<T: Copy + std::ops::AddAssign>(totals: &mut [T], parts: &[T]) {
    totals
        .iter_mut()
        .zip(parts)
        .for_each(|(total, &part)| *total += part);
}

fn histogram(counts: &mut [u32], pixels: &[u8]) {
    let count = |pixels: &[u8]| {
        let mut counts = [0; 256];
        pixels
            .iter()
            .for_each(|&pixel| counts[usize::from(pixel)] += 1);
        counts
    };
    let parts: Vec<_> = pixels.par_chunks(16 * PIECE).map(count).collect();
    parts.iter().for_each(|part| add_all(counts, part));
}

fn heat_step(next: &mut [f32], now: &[f32], width: usize) {
    let row = |i: usize| &now[i.min(now.len() / width - 1) * width..][..width];
    next.par_chunks_mut(width)
        .enumerate()
        .for_each(|(i, next)| {
            let (above, here, below) = (row(i.saturating_sub(1)), row(i), row(i + 1));
            let step = |centre: f32, around: f32| centre + 0.2 * (around - 4.0 * centre);
            for (j, other) in [(0, 1), (width - 1, width - 2)] {
                next[j] = step(here[j], above[j] + below[j] + here[j] + here[other]);
            }
            let inner = next[1..]
                .iter_mut()
                .zip(here.windows(3))
                .zip(above[1..].iter().zip(&below[1..]));
            for ((next, here), (above, below)) in inner {
                *next = step(here[1], above + below + here[0] + here[2]);
            }
        });
}

fn k_means(sums: &mut [f32], counts: &mut [u32], points: &[f32], centres: &[f32], len: usize) {
    let assign = |points: &[f32]| {
        let (mut sums, mut counts) = (vec![0.0; centres.len()], [0; CENTRES]);
        for point in points.chunks_exact(len) {
            let (mut nearest, mut least) = (0, f32::INFINITY);
            for (at, centre) in centres.chunks_exact(len).enumerate() {
                let distance = point
                    .iter()
                    .zip(centre)
                    .map(|(a, b)| (a - b) * (a - b))
                    .sum();
                if distance < least {
                    (nearest, least) = (at, distance);
                }
            }
            counts[nearest] += 1;
            add_all(&mut sums[nearest * len..], point);
        }
        (sums, counts)
    };
    for part in points
        .par_chunks(1024 * len)
        .map(assign)
        .collect::<Vec<_>>()
    {
        add_all(sums, &part.0);
        add_all(counts, &part.1);
    }
}

fn adam(weights: &mut [f32], means: &mut [f32], squares: &mut [f32], gradients: &[f32]) {
    let [weights, means, squares] = [weights, means, squares].map(|all| all.par_chunks_mut(PIECE));
    (weights, means, squares, gradients.par_chunks(PIECE))
        .into_par_iter()
        .for_each(|(w, m, v, g)| {
            for ((w, m), (v, g)) in w.iter_mut().zip(m).zip(v.iter_mut().zip(g)) {
                (*m, *v) = (0.9 * *m + 0.1 * g, 0.999 * *v + 0.001 * g * g);
                *w -= 1e-3 * *m / (v.sqrt() + 1e-8);
            }
        });
}

fn escape(steps: &mut [u32], re: &[f32], im: &[f32]) {
    steps
        .par_chunks_mut(re.len())
        .zip(im)
        .for_each(|(steps, &im)| {
            for (steps, &re) in steps.iter_mut().zip(re) {
                let (mut x, mut y, mut n) = (0.0f32, 0.0f32, 0);
                while n < ESCAPE_LIMIT && x * x + y * y <= 4.0 {
                    (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
                    n += 1;
                }
                *steps = n;
            }
        });
}

fn gravity(accelerations: &mut [f32], bodies: &[f32]) {
    let count = bodies.len() / 4;
    let [x, y, z, masses] = [0, 1, 2, 3].map(|row| &bodies[row * count..][..count]);
    accelerations
        .par_chunks_mut(3)
        .enumerate()
        .for_each(|(i, acceleration)| {
            let mut total = [0.0; 3];
            for j in 0..count {
                let (dx, dy, dz) = (x[j] - x[i], y[j] - y[i], z[j] - z[i]);
                let squared = dx * dx + dy * dy + dz * dz + 0.01;
                let pull = masses[j] / (squared * squared.sqrt());
                add_all(&mut total, &[dx * pull, dy * pull, dz * pull]);
            }
            acceleration.copy_from_slice(&total);
        });
}

fn complex_product(z: &mut [Complex<f32>], a: &[Complex<f32>], b: &[Complex<f32>]) {
    (
        z.par_chunks_mut(PIECE),
        a.par_chunks(PIECE),
        b.par_chunks(PIECE),
    )
        .into_par_iter()
        .for_each(|(z, a, b)| {
            z.iter_mut()
                .zip(a.iter().zip(b))
                .for_each(|(z, (a, b))| *z = a * b);
        });
}

fn softmax(out: &mut [f32], x: &[f32], len: usize) {
    out.par_chunks_mut(len)
        .zip(x.par_chunks(len))
        .for_each(|(out, x)| {
            let top = x.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            out.iter_mut()
                .zip(x)
                .for_each(|(out, x)| *out = (x - top).exp());
            let scale = out.iter().sum::<f32>().recip();
            out.iter_mut().for_each(|out| *out *= scale);
        });
}

fn layer_norm(out: &mut [f32], x: &[f32], gain: &[f32], bias: &[f32]) {
    let len = gain.len();
    out.par_chunks_mut(len)
        .zip(x.par_chunks(len))
        .for_each(|(out, x)| {
            let mean = x.iter().sum::<f32>() / len as f32;
            let variance = x.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / len as f32;
            let scale = (variance + 1e-5).sqrt().recip();
            for ((out, x), (gain, bias)) in out.iter_mut().zip(x).zip(gain.iter().zip(bias)) {
                *out = (x - mean) * scale * gain + bias;
            }
        });
}
