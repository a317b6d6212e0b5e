//! A product to time, with the same operands in Rust and in Python.

use std::fmt;

use devbuf::prelude::*;
use devbuf_benches::Python;

/// `operand` gives the values of [`Case::operands`], and `checksum` is [`assert_agrees`]'s.
const PYTHON: &str = r#"
def operand(shape, is_transposed, dtype, device):
    count, rows, columns = shape
    values = (torch.arange(count * rows * columns, device=device) * 7919 % 10007 % 17 - 6) / 4
    values = (values * 4 if "int" in dtype else values).to(getattr(torch, dtype))
    stack = values.view(count, columns, rows).mT if is_transposed else values.view(shape)
    return stack[0] if count == 1 else stack

def checksum(result):
    values = torch.as_tensor(result).cpu().double().flatten()
    return values @ (torch.arange(len(values)) % 1009 + 1).double()
"#;

pub fn start_python(threads: usize) -> Python {
    let python = Python::start(threads);
    python.run(PYTHON);
    python
}

/// `count` products of `m × k` by `k × n`.
#[derive(Clone, Copy)]
pub struct Case {
    pub count: usize,
    pub sizes: [usize; 3],
    /// Whether `a`, and `b`, is the transpose of a row-major matrix.
    pub is_transposed: [bool; 2],
}

impl Case {
    pub const fn new(m: usize, k: usize, n: usize) -> Self {
        Self {
            count: 1,
            sizes: [m, k, n],
            is_transposed: [false; 2],
        }
    }

    pub const fn times(self, count: usize) -> Self {
        Self { count, ..self }
    }

    pub const fn transposing(mut self, operand: usize) -> Self {
        self.is_transposed[operand] = true;
        self
    }

    fn shape(&self, operand: usize) -> [usize; 3] {
        [self.count, self.sizes[operand], self.sizes[operand + 1]]
    }

    /// Calls `work` with `a` and `b`, whose elements are exact in every type.
    pub fn operands<T: Number, D: Device, R>(
        &self,
        device: &D,
        work: impl FnOnce(View<'_, T, D>, View<'_, T, D>) -> Result<R>,
    ) -> Result<R> {
        let unit = if T::lit(0.25).is_zero() { 1.0 } else { 0.25 };
        let stored = |operand| {
            let indices = 0..self.shape(operand).iter().product::<usize>();
            let values = indices.map(|at| T::lit(((at * 7919 % 10007 % 17) as f64 - 6.0) * unit));
            Buffer::from_slice(device, &Vec::from_iter(values))
        };
        let stored = [stored(0)?, stored(1)?];
        let view = |operand: usize| {
            let (flat, [count, rows, columns]) = (stored[operand].view(), self.shape(operand));
            match self.is_transposed[operand] {
                true => flat.reshape(&[count, columns, rows])?.permute(&[0, 2, 1]),
                false => flat.reshape(&[count, rows, columns]),
            }
        };
        work(view(0)?, view(1)?)
    }

    /// Makes the tensors `a` and `b`.
    pub fn define<T: Number>(&self, python: &Python, device: &str) {
        let dtype = match T::DTYPE.to_string().split_at(1) {
            ("i", bits) => format!("int{bits}"),
            ("f", bits) => format!("float{bits}"),
            _ => "bfloat16".into(),
        };
        for (operand, name) in ["a", "b"].into_iter().enumerate() {
            let (shape, flag) = (self.shape(operand), u8::from(self.is_transposed[operand]));
            python.run(&format!(
                "{name} = operand({shape:?}, {flag}, '{dtype}', '{device}')"
            ));
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.count > 1 {
            write!(f, "{} of ", self.count)?;
        }
        let [m, k, n] = self.sizes;
        let [a, b] = self.is_transposed.map(|flag| if flag { "ᵀ" } else { "" });
        write!(f, "{m}×{k}×{n}, a{a} b{b}")
    }
}

/// Compares a sum that is weighted by position with that of the Python expression `theirs`.
pub fn assert_agrees<T: Number>(ours: Vec<T>, python: &Python, theirs: &str) {
    let weighted = ours.into_iter().zip((1..=1009).cycle());
    let terms =
        weighted.map(|(value, weight)| value.to_f64().unwrap_or(f64::NAN) * f64::from(weight));
    let (ours, found) = (
        terms.sum::<f64>(),
        python.evaluate(&format!("checksum({theirs})")),
    );
    let tolerance = if size_of::<T>() == 2 { 1e-3 } else { 1e-6 };
    assert!(
        (ours - found).abs() <= tolerance * ours.abs(),
        "{theirs} gives {found}, not {ours}"
    );
}
