//! The same arrays on both sides, and how one case is checked and timed.

use std::cell::RefCell;
use std::time::Duration;

use devbuf::prelude::*;
use devbuf_benches::{Contender, Python, Target, is_on_hardware, measure_within};
use devbuf_benches::{geometric_mean, report, report_ratio, report_skip};

const BUDGET: Duration = Duration::from_millis(100);

/// The longest axis on the stand-in.
const TRIAL_LEN: usize = 9;

const PEER: &str = r#"
def array(shape, dtype, seed):
    whole = (torch.arange(int(np.prod(shape)), device=device) * 7919 + seed * 1237) % 1000003
    dtype = getattr(torch, dtype)
    return (whole / 2**19 + 0.25 if dtype.is_floating_point else whole % 251).to(dtype).view(shape)

def checksum(x):
    return (x.double().ravel() * (torch.arange(x.numel(), device=device) % 1009 + 1)).sum()
"#;

pub struct Contest {
    gpu: Cuda,
    python: Python,
    is_on_hardware: bool,
    wanted: String,
    /// What was timed since the last summary.
    ratios: RefCell<Vec<f64>>,
}

impl Contest {
    /// `None` on a card that PyTorch cannot reach.
    pub fn new(gpu: Cuda) -> Option<Self> {
        let is_on_hardware = is_on_hardware();
        let python = Python::start(1);
        if is_on_hardware && python.evaluate("torch.cuda.is_available()") != 1.0 {
            return None;
        }
        let device = if is_on_hardware { "cuda" } else { "cpu" };
        python.run(&format!("device = '{device}'\n{PEER}"));
        Some(Self {
            gpu,
            python,
            is_on_hardware,
            wanted: std::env::args().nth(1).unwrap_or_default(),
            ratios: RefCell::default(),
        })
    }

    /// Makes an array on both sides. Floats are from 0.25 to 2.2, and integers from 0 to 250.
    pub fn array<T: Number>(&self, name: char, shape: &[usize]) -> Result<Buffer<T, Cuda>> {
        let longest = if self.is_on_hardware {
            usize::MAX
        } else {
            TRIAL_LEN
        };
        let shape = Vec::from_iter(shape.iter().map(|&len| len.min(longest)));
        let (seed, dtype) = (name as i64, devbuf_benches::python_dtype::<T>());
        self.python
            .run(&format!("{name} = array({shape:?}, '{dtype}', {seed})"));
        let mut whole = Buffer::<i64, _>::zeros(&self.gpu, &shape)?;
        whole.map_in_place(|_| (element_index() * 7919 + seed * 1237) % 1_000_003)?;
        match dtype.contains("int") {
            true => whole.map(|whole| (whole % 251).cast()),
            false => whole.map(|whole| (whole.cast::<f32>() / 524_288.0 + 0.25).cast()),
        }
    }

    /// Runs Python statements.
    pub fn run(&self, code: &str) {
        self.python.run(code);
    }

    /// Prints a row for `work` and for PyTorch's `code`, which both allocate their result.
    ///
    /// # Panics
    /// If the results differ.
    pub fn time<T: Number>(
        &self,
        name: &str,
        code: &str,
        work: impl Fn() -> Result<Buffer<T, Cuda>>,
    ) -> Result<()> {
        if !self.wanted.split('|').any(|part| name.contains(part)) {
            return Ok(());
        }
        let ours = work()?.map_reduce(reduce::Sum, |x| {
            x.cast::<f64>() * (element_index() % 1009 + 1).cast::<f64>()
        })?;
        let (ours, theirs) = (
            ours.get()?,
            self.python.evaluate(&format!("checksum({code})")),
        );
        let tolerance = match size_of::<T>() {
            2 => 1e-2,
            4 => 1e-4,
            _ => 1e-9,
        };
        assert!(
            (ours - theirs).abs() <= tolerance * ours.abs(),
            "{name}: PyTorch's {code} gives {theirs}, not {ours}"
        );
        if !self.is_on_hardware {
            report_skip(name, "it ran on the stand-in, which has no speed");
            return Ok(());
        }
        let contenders = [
            Contender::queued("devbuf", &self.gpu, work),
            (self.python).queued("PyTorch", code, "torch.cuda.synchronize"),
        ];
        let [ours, peer] = measure_within(BUDGET, contenders);
        self.ratios.borrow_mut().push(peer.seconds / ours.seconds);
        report(name, ours, peer, Target::Faster(0.9));
        Ok(())
    }

    /// Prints the geometric mean of the ratios since the last call.
    pub fn summarise(&self, subject: &str) {
        let ratios = self.ratios.take();
        if !ratios.is_empty() {
            let mean = geometric_mean(&ratios);
            report_ratio(&format!("{subject}: mean of {}", ratios.len()), mean, None);
        }
    }
}
