//! What people do every day, against the best of NumPy, PyTorch and jitted JAX. Everyone allocates
//! the result. An argument chooses the cases whose rows contain it.

// One expression is 400 operations deep.
#![recursion_limit = "1024"]

mod maps;
mod reductions;

use std::cell::RefCell;
use std::time::Duration;

use devbuf::prelude::*;
use devbuf_benches::{Contest, Target, report, report_ratio, thread_counts, threads_label};

const LEAST: f64 = 0.9;
const MEAN: f64 = 1.5;

fn main() -> Result<()> {
    for threads in thread_counts() {
        let cases = Cases {
            contest: Contest::new(threads, Duration::from_millis(700)),
            label: threads_label(threads),
            wanted: std::env::args().nth(1).unwrap_or_default(),
            ratios: RefCell::default(),
        };
        maps::run(&cases)?;
        reductions::run(&cases)?;
        let ratios = cases.ratios.take();
        if let Some(worst) = ratios.iter().copied().reduce(f64::min) {
            let mean =
                (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
            for (what, ratio, target) in [("geometric mean", mean, MEAN), ("worst", worst, LEAST)] {
                let work = format!("{what} of {} cases, {}", ratios.len(), cases.label);
                report_ratio(&work, ratio, "the best of the three", target);
            }
        }
    }
    Ok(())
}

struct Cases {
    contest: Contest,
    label: String,
    wanted: String,
    ratios: RefCell<Vec<f64>>,
}

impl Cases {
    fn array<T: Number>(&self, name: char, shape: &[usize]) -> Result<Buffer<T, Cpu>> {
        self.contest.array(name, shape)
    }

    fn time<T: Number>(
        &self,
        name: &str,
        code: &[&str],
        work: impl Fn() -> Result<Buffer<T, Cpu>>,
    ) -> Result<()> {
        let row = format!("{name}, {}", self.label);
        if row.contains(&self.wanted) {
            let [ours, peer] = self.contest.run(code, work)?;
            report(&row, ours, peer, Target::Faster(LEAST));
            self.ratios.borrow_mut().push(peer.seconds / ours.seconds);
        }
        Ok(())
    }
}
