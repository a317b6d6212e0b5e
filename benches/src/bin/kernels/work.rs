//! The gallery's inputs, in a form that every contender can take.

use devbuf::num_complex::Complex;
use devbuf::prelude::*;

use crate::gallery::*;

/// Hand-written kernels take the floats, the words and the two sizes, in that order.
pub struct Work<D: Device> {
    pub name: String,
    /// Its name in `native.c` and `numba_gallery.py`.
    pub kernel: &'static str,
    /// The first of these is an output, or else the first of the words.
    pub floats: Vec<Buffer<f32, D>>,
    pub words: Vec<Buffer<u32, D>>,
    /// How many instances there are, and the length of a row.
    pub sizes: [usize; 2],
}

/// What makes a [`Work`]: its name, its kernel, and its sizes.
pub type Recipe = (String, &'static str, [usize; 2]);

pub const CENTRES: usize = 16;

pub const ESCAPE_LIMIT: u32 = 255;

/// Each has about `elements`, apart from those that are costly.
pub fn recipes(elements: usize) -> Vec<Recipe> {
    let side = elements.isqrt();
    let mut recipes = Vec::from_iter(
        [
            ("sparse product", "csr_product", [elements / 16, 16]),
            ("histogram", "histogram", [elements, 1]),
            ("heat stencil", "heat_step", [side * (side + 1), side + 1]),
            ("k-means step", "k_means", [elements / 16, 8]),
            ("Adam step", "adam", [elements, 1]),
            ("Mandelbrot", "escape", [(side / 4).pow(2), side / 4]),
            ("n-body", "gravity", [2 * side + 1, 1]),
            ("complex product", "complex_product", [elements / 2, 1]),
        ]
        .map(|(name, kernel, sizes)| (name.to_owned(), kernel, sizes)),
    );
    for (name, kernel) in [("softmax", "softmax"), ("layer norm", "layer_norm")] {
        for len in [10, 77, 1000, 50_000]
            .into_iter()
            .filter(|&len| len <= elements)
        {
            recipes.push((
                format!("{name}, rows of {len}"),
                kernel,
                [elements / len, len],
            ));
        }
    }
    recipes
}

fn noise(seed: usize) -> u32 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) as u32
}

fn made<T: Element, D: Device>(
    device: &D,
    shape: &[usize],
    value: impl Fn(usize) -> T,
) -> Result<Buffer<T, D>> {
    let values = Vec::from_iter((0..shape.iter().product()).map(value));
    Ok(Buffer::from_slice(device, &values)?.into_shape(shape)?)
}

impl<D: Compute> Work<D> {
    pub fn new(device: &D, (name, kernel, sizes @ [count, len]): Recipe) -> Result<Self> {
        let (rows, clusters, plate) = (&sizes[..], &[CENTRES, len][..], &[count / len, len][..]);
        let shapes: &[&[usize]] = match kernel {
            "csr_product" => &[&[count], &[count * len], &[count]],
            "heat_step" => &[plate, plate],
            "k_means" => &[clusters, rows, clusters],
            "adam" => &[&rows[..1]; 4],
            "gravity" => &[&[count, 3], &[4, count]],
            "complex_product" => &[&[2 * count], &[2 * count], &[2 * count]],
            "softmax" => &[rows, rows],
            "layer_norm" => &[rows, rows, &[len], &[len]],
            _ => &[],
        };
        let unit = |seed: usize| noise(seed) as f32 / u32::MAX as f32;
        let floats = shapes
            .iter()
            .enumerate()
            .map(|(seed, shape)| made(device, shape, |at| unit(4 * at + seed)));
        let mut floats = floats.collect::<Result<Vec<_>>>()?;
        let words = match kernel {
            // Rows have from 1 to twice `len` entries, near the diagonal.
            "csr_product" => vec![
                made(device, &[count + 1], |row| {
                    (row * len).saturating_sub(noise(row) as usize % len) as u32
                })?,
                made(device, &[count * len], |k| {
                    ((k / len + noise(k) as usize % 2000) % count) as u32
                })?,
            ],
            "histogram" => vec![
                Buffer::zeros(device, &[256])?,
                made(device, &[count / 4], noise)?,
            ],
            "k_means" => vec![Buffer::zeros(device, &[CENTRES])?],
            "escape" => {
                let axis = |shape: [usize; 2], from: f32| {
                    made(device, &shape, |at| from + 2.5 * at as f32 / len as f32)
                };
                floats = vec![axis([1, len], -2.0)?, axis([len, 1], -1.25)?];
                vec![Buffer::zeros(device, plate)?]
            }
            _ => Vec::new(),
        };
        Ok(Self {
            name,
            kernel,
            floats,
            words,
            sizes,
        })
    }

    pub fn run(&mut self) -> Result<()> {
        match (self.kernel, &mut self.floats[..], &mut self.words[..]) {
            ("csr_product", [y, values, x], [starts, columns]) => {
                csr_product(y, starts, columns, values, x)
            }
            ("histogram", [], [counts, pixels]) => {
                histogram(counts, pixels.view().reinterpret::<u8>()?)
            }
            ("heat_step", [next, now], []) => heat_step(next, now, 0.2),
            ("k_means", [sums, points, centres], [counts]) => {
                assign_points(sums, counts, points, centres)
            }
            ("adam", [w, m, v, gradient], []) => adam(w, m, v, &*gradient, 1e-3),
            ("escape", [re, im], [steps]) => escape(steps, &*re, &*im, ESCAPE_LIMIT),
            ("gravity", [pulls, bodies], []) => gravity(pulls, bodies, 0.01),
            ("complex_product", [z, a, b], []) => complex_product(
                &mut z.view_mut().reinterpret::<Complex<f32>>()?,
                a.view().reinterpret::<Complex<f32>>()?,
                b.view().reinterpret::<Complex<f32>>()?,
            ),
            ("softmax", [out, x], []) => softmax(out, x),
            ("layer_norm", [out, x, gain, bias], []) => layer_norm(out, x, gain, bias, 1e-5),
            _ => unreachable!("{} has other operands", self.kernel),
        }
    }

    pub fn has_rows(&self) -> bool {
        matches!(self.kernel, "softmax" | "layer_norm")
    }

    /// The sum of every buffer's squares, weighted by position, as `numba_gallery.py` has it too.
    pub fn checksums(&self) -> Result<Vec<f64>> {
        fn of<T: Number, D: Device>(buffer: &Buffer<T, D>) -> Result<f64> {
            let weighted = buffer.to_vec()?.into_iter().zip((1..=1009).cycle());
            Ok(weighted
                .map(|(value, weight)| {
                    value.to_f64().unwrap_or(f64::NAN).powi(2) * f64::from(weight)
                })
                .sum())
        }
        self.floats
            .iter()
            .map(of)
            .chain(self.words.iter().map(of))
            .collect()
    }

    /// Checks a peer that started from the same inputs, after one run each.
    pub fn assert_matches(&self, peer: &str, theirs: &[f64]) -> Result<()> {
        let ours = self.checksums()?;
        let is_close = |(ours, theirs): (&f64, &f64)| (ours - theirs).abs() <= 2e-3 * ours.abs();
        assert!(
            ours.iter().zip(theirs).all(is_close),
            "{}: {peer} gives {theirs:?}, not {ours:?}",
            self.name
        );
        Ok(())
    }
}
