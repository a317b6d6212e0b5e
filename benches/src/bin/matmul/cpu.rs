//! The CPU against the better of NumPy and PyTorch. Everyone allocates the result.

use std::cell::OnceCell;
use std::time::Duration;

use devbuf::ops;
use devbuf::prelude::*;
use devbuf_benches::{Contender, Python, Target, fastest, measure_within};
use devbuf_benches::{geometric_mean, report, report_ratio, thread_counts, threads_label};

use crate::case::{Case, assert_agrees, start_python};

/// The least ratio for any case, and for the geometric mean of the usual ones.
const LEAST: f64 = 0.9;
const MEAN: f64 = 1.1;

const SQUARE: Case = Case::new(1024, 1024, 1024);
const LAYER: Case = Case::new(128, 768, 3072);
const ROW: Case = Case::new(1, 768, 3072);

const USUAL: [Case; 9] = [
    Case::new(64, 64, 64),
    SQUARE,
    SQUARE.transposing(0),
    SQUARE.transposing(1),
    LAYER,
    LAYER.transposing(1),
    ROW,
    ROW.transposing(1),
    Case::new(4, 4, 4).times(100_000),
];

const ODD: [Case; 9] = [
    Case::new(511, 257, 769),
    Case::new(4, 768, 3072),
    Case::new(8, 768, 3072),
    Case::new(8, 768, 3072).transposing(1),
    Case::new(1, 768, 50_257).transposing(1),
    Case::new(100_000, 3, 3),
    Case::new(32, 100_000, 32).transposing(0),
    Case::new(16, 16, 16).times(2000),
    Case::new(256, 64, 256).times(12).transposing(1),
];

struct Bench<'a> {
    cpu: Cpu,
    python: OnceCell<Python>,
    wanted: &'a str,
}

impl Bench<'_> {
    /// Prints a row and gives its ratio, if the case is wanted.
    fn time<T: Number>(&self, case: Case) -> Result<Option<f64>> {
        let threads = self.cpu.threads();
        let work = format!("CPU, {} {case}, {}", T::DTYPE, threads_label(threads));
        if !work.contains(self.wanted) {
            return Ok(None);
        }
        let python = self.python.get_or_init(|| start_python(threads));
        case.define::<T>(python, "cpu");
        case.operands::<T, _, _>(&self.cpu, |a, b| {
            assert_agrees(ops::matmul(&a, &b)?.to_vec()?, python, "a @ b");
            let ours = Contender::new("devbuf", || ops::matmul(&a, &b).expect("it worked before"));
            let (torch, budget) = (python.contender("PyTorch", "a @ b"), Duration::from_secs(1));
            // NumPy lacks `bf16`, and takes seconds for `f16`.
            let [ours, peer] = if size_of::<T>() == 2 {
                measure_within(budget, [ours, torch])
            } else {
                python.run("x, y = (np.array(t.numpy(), order='K') for t in (a, b))");
                let numpy = python.contender("NumPy", "x @ y");
                let [ours, peers @ ..] = measure_within(budget, [ours, numpy, torch]);
                [ours, fastest(peers)]
            };
            report(&work, ours, peer, Target::Faster(LEAST));
            Ok(Some(peer.seconds / ours.seconds))
        })
    }

    fn time_all<T: Number>(&self, cases: &[Case]) -> Result<Vec<f64>> {
        let ratios = cases.iter().map(|&case| self.time::<T>(case));
        ratios.filter_map(Result::transpose).collect()
    }
}

pub fn run(wanted: &str) -> Result<()> {
    for threads in thread_counts() {
        let bench = Bench {
            cpu: Cpu::new().with_threads(threads),
            python: OnceCell::new(),
            wanted,
        };
        let ratios = bench.time_all::<f32>(&USUAL)?;
        if ratios.len() == USUAL.len() {
            let mean = geometric_mean(&ratios);
            let work = format!("CPU, mean of the above, {}", threads_label(threads));
            report_ratio(&work, mean, Some(MEAN));
        }
        bench.time_all::<f32>(&ODD)?;
        bench.time_all::<f64>(&[SQUARE, ROW])?;
        bench.time_all::<f16>(&[Case::new(128, 256, 256), ROW, ROW.transposing(1)])?;
        bench.time_all::<bf16>(&[LAYER, ROW, ROW.transposing(1)])?;
        bench.time_all::<i32>(&[Case::new(256, 256, 256)])?;
    }
    Ok(())
}
