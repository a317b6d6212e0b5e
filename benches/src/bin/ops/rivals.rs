//! Times one operation against NumPy and PyTorch, on the same data. Everyone allocates the result.

use std::time::Duration;

use devbuf::prelude::*;
use devbuf_benches::{Contender, Python, Target, fastest, measure_within, report, threads_label};

const BUDGET: Duration = Duration::from_millis(500);

pub struct Rivals {
    pub cpu: Cpu,
    python: Python,
}

/// The least ratio to the better peer, or to NumPy and to PyTorch.
pub enum Goal {
    Best(f64),
    Each(f64, f64),
}

impl Rivals {
    pub fn new(threads: usize) -> Self {
        let python = Python::start(threads);
        python.run(include_str!("../../../harness/contest.py"));
        python.run("rng = np.random.default_rng(0)");
        Self {
            cpu: Cpu::new().with_threads(threads),
            python,
        }
    }

    /// Gives Python the array as `x` and the tensor as `X`, for the name "x".
    pub fn share<T: Element>(&self, name: &str, array: Buffer<T, Cpu>) -> Result<Buffer<T, Cpu>> {
        let path = std::env::temp_dir().join(format!("devbuf-bench-{}", std::process::id()));
        std::fs::write(&path, bytemuck::cast_slice(&array.host()?)).expect("there is room");
        let dtype = T::DTYPE.to_string();
        let dtype = match dtype.split_at(1) {
            ("f", bits) => format!("float{bits}"),
            ("i", bits) => format!("int{bits}"),
            ("u", bits) => format!("uint{bits}"),
            _ => dtype,
        };
        let (shape, tensor) = (array.shape(), name.to_uppercase());
        self.python.run(&format!(
            "{name} = np.fromfile({path:?}, '{dtype}').reshape({shape:?}); {tensor} = torch.tensor({name})"
        ));
        std::fs::remove_file(path).expect("it was just written");
        Ok(array)
    }

    pub fn define(&self, code: &str) {
        self.python.run(code);
    }

    /// `code` is NumPy's and PyTorch's. Unless the work is random, all must give the same.
    pub fn time<T: Number>(
        &self,
        name: &str,
        goal: Goal,
        code: [&str; 2],
        work: impl Fn() -> Result<Buffer<T, Cpu>>,
    ) -> Result<()> {
        let name = format!("{name}, {}", threads_label(self.cpu.threads()));
        if !crate::is_wanted(&name) {
            return Ok(());
        }
        let weighted = work()?.to_vec()?.into_iter().zip((1..=1009).cycle());
        let terms =
            weighted.map(|(value, weight)| value.to_f64().unwrap_or(f64::NAN) * f64::from(weight));
        let (ours, scale) = terms.fold((0.0, 0.0), |sums, term| {
            (sums.0 + term, sums.1 + term.abs())
        });
        for code in code.iter().filter(|_| !code[0].starts_with("rng")) {
            let theirs = self.python.evaluate(&format!("checksum({code})"));
            assert!(
                (ours - theirs).abs() <= 1e-4 * scale,
                "{code} gives {theirs}, not {ours}"
            );
        }

        let [ours, numpy, torch] = measure_within(
            BUDGET,
            [
                Contender::new("devbuf", || work().expect("it worked before")),
                self.python.contender("NumPy", code[0]),
                self.python.contender("PyTorch", code[1]),
            ],
        );
        match goal {
            Goal::Best(ratio) => {
                report(&name, ours, fastest([numpy, torch]), Target::Faster(ratio))
            }
            Goal::Each(first, second) => {
                report(&name, ours, numpy, Target::Faster(first));
                report(&name, ours, torch, Target::Faster(second));
            }
        }
        Ok(())
    }
}
