//! One case: a type, a shape, and some work on up to three views of that shape.

use devbuf::prelude::*;
use devbuf_benches::Contest;
use fastrand::Rng;

use crate::operand::Operand;

/// The fewest and most elements. Every order of magnitude between is as likely.
const LEN: [f64; 2] = [1e4, 4e6];

/// A longer sum would overflow an `f16`.
const LONGEST_F16_SUM: usize = 8000;

struct Case<'a> {
    contest: &'a Contest,
    ty: &'static str,
    shape: Vec<usize>,
    axis: usize,
    operands: [Operand; 3],
}

pub fn time(contest: &Contest, rng: &mut Rng) -> Result<()> {
    let shape = shape(rng);
    let types = [
        "u8", "i16", "i32", "i64", "f16", "bf16", "f32", "f32", "f32", "f64",
    ];
    let case = Case {
        contest,
        ty: types[rng.usize(..types.len())],
        axis: rng.usize(..shape.len()),
        operands: ['a', 'b', 'c'].map(|name| Operand::draw(rng, name, &shape, name != 'a')),
        shape,
    };
    let work = rng.u8(..12);
    match case.ty {
        "u8" => case.of_integers::<u8>(work),
        "i16" => case.of_integers::<i16>(work),
        "i32" => case.of_integers::<i32>(work),
        "i64" => case.of_integers::<i64>(work),
        "f16" => case.of_floats::<f16>(work),
        "bf16" => case.of_floats::<bf16>(work),
        "f32" => case.of_floats::<f32>(work),
        _ => case.of_floats::<f64>(work),
    }
}

/// One to four axes, of any proportions and in any order.
fn shape(rng: &mut Rng) -> Vec<usize> {
    let mut rest = LEN[0] * (LEN[1] / LEN[0]).powf(rng.f64());
    let (rank, mut shape) = ([1, 2, 2, 2, 3, 3, 3, 4][rng.usize(..8)], Vec::new());
    for axes in (2..=rank).rev() {
        let len = rest.powf(rng.f64() * 1.4 / f64::from(axes)).max(2.0) as usize;
        let len = if rng.u8(..4) == 0 {
            1 << len.ilog2()
        } else {
            len
        };
        shape.push(len);
        rest /= len as f64;
    }
    shape.push(rest as usize);
    rng.shuffle(&mut shape);
    shape
}

impl Case<'_> {
    fn of_integers<T: Number>(&self, work: u8) -> Result<()> {
        match work {
            0 => self.time(
                &["$a.astype('f4')", "$a.float()"],
                |[a]: [View<T, _>; _]| a.map(|a| a.cast::<f32>()),
            ),
            _ => self.of_numbers::<T>(work),
        }
    }

    fn of_floats<T: Float>(&self, work: u8) -> Result<()> {
        match work {
            0 => self.time(&["$.exp($a) * $b"], |[a, b]: [View<T, _>; _]| {
                a.zip_map(&b, |a, b| a.exp() * b)
            }),
            _ => self.of_numbers::<T>(work),
        }
    }

    fn of_numbers<T: Number>(&self, work: u8) -> Result<()> {
        let fits = |len: usize| self.ty != "f16" || len <= LONGEST_F16_SUM;
        let (axis, len) = (self.axis, self.shape.iter().product());
        match work {
            1 => self.time(&["$.square($a)"], |[a]: [View<T, _>; _]| a.map(|a| a * a)),
            2 | 3 => self.time(&["$a + $b"], |[a, b]: [View<T, _>; _]| {
                a.zip_map(&b, |a, b| a + b)
            }),
            4 => self.time(&["$.maximum($a, $b)"], |[a, b]: [View<T, _>; _]| {
                a.zip_map(&b, |a, b| a.max(b))
            }),
            5 => self.time(&["$a * $b + $c"], |[a, b, c]: [View<T, _>; _]| {
                a.zip_map3(&b, &c, |a, b, c| a * b + c)
            }),
            6 if fits(len) => self.time(&["$a.sum(dtype=$T)"], |[a]: [View<T, _>; _]| {
                Ok(a.reduce(reduce::Sum)?.into_buffer())
            }),
            7 | 8 if fits(self.shape[axis]) => self
                .time(&["$a.sum(#, dtype=$T)"], |[a]: [View<T, _>; _]| {
                    a.sum_axis(axis)
                }),
            9 if fits(self.shape[axis]) => {
                let code = ["($a * $b).sum(#, dtype=$T)"];
                self.time(&code, |[a, b]: [View<T, _>; _]| a.dot_axis(&b, axis))
            }
            10 => self.time(&["$a.argmax(#)"], |[a]: [View<T, _>; _]| {
                a.argmax_axis(axis)
            }),
            _ => self.time(&["$a.max(#)", "$a.amax(#)"], |[a]: [View<T, _>; _]| {
                a.max_axis(axis)
            }),
        }
    }

    /// `code` is as for a [`Contest`], with `#` for the axis and `$T` for the type of a sum.
    fn time<T: Number, U: Number, const N: usize>(
        &self,
        code: &[&str],
        work: impl Fn([View<'_, T, Cpu>; N]) -> Result<Buffer<U, Cpu>>,
    ) -> Result<()> {
        let operands = &self.operands[..N];
        // The peers would widen integers. They add 16-bit floats in `f32` only if no type is named.
        let sum_type = if self.ty.contains('f') {
            "None"
        } else {
            "$a.dtype"
        };
        let [numpy, torch] = [false, true].map(|is_torch| {
            let mut code = code[usize::from(is_torch) % code.len()].to_owned();
            for operand in operands {
                code = code.replace(&format!("${}", operand.name), &operand.code(is_torch));
            }
            code.replace('#', &self.axis.to_string())
                .replace("$T", sum_type)
        });
        let stored = Vec::from_iter(operands.iter().map(|operand| &operand.stored));
        let name = format!("{} {stored:?} {}", self.ty, numpy.replace('$', ""));
        if !self.contest.wants(&name) {
            return Ok(());
        }
        let arrays = operands
            .iter()
            .map(|operand| self.contest.array(operand.name, &operand.stored))
            .collect::<Result<Vec<_>>>()?;
        self.contest.point("drawn", &name, &[&numpy, &torch], || {
            work(std::array::from_fn(|at| {
                let view = operands[at].view(&arrays[at]);
                view.expect("it was drawn to fit")
            }))
        })
    }
}
