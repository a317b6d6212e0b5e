//! Times an operation that allocates its result against the best of NumPy, PyTorch and jitted JAX.

use std::cell::RefCell;
use std::time::Duration;

use devbuf::prelude::*;

use crate::{Contender, Python, Target, Timing, fastest, measure_within};
use crate::{geometric_mean, python_dtype, report, report_ratio, threads_label};

/// The least ratio for any case, and for the geometric mean of the everyday ones.
const LEAST: f64 = 0.9;
const MEAN: f64 = 1.5;

/// The peers, and the arrays that they share with devbuf.
pub struct Contest {
    python: Python,
    cpu: Cpu,
    budget: Duration,
    /// Only work whose name contains this, the program's argument, is timed.
    wanted: String,
    label: String,
    /// What was timed since the last summary.
    ratios: RefCell<Vec<(String, f64)>>,
}

impl Contest {
    /// Each case gets about `budget`.
    pub fn new(threads: usize, budget: Duration) -> Self {
        let python = Python::start(threads);
        python.run(include_str!("../harness/contest.py"));
        python.run(&format!("jax = start_jax({threads})"));
        Self {
            python,
            cpu: Cpu::new().with_threads(threads),
            budget,
            wanted: std::env::args().nth(1).unwrap_or_default(),
            label: threads_label(threads),
            ratios: RefCell::default(),
        }
    }

    /// Makes an array on every side. Floats are from 0.25 to 2.7, and integers from 0 to 250.
    pub fn array<T: Number>(&self, name: char, shape: &[usize]) -> Result<Buffer<T, Cpu>> {
        let (seed, dtype) = (name as usize, python_dtype::<T>());
        self.python.run(&format!(
            "np_{name}, torch_{name}, jax_{name} = arrays(jax, {shape:?}, '{dtype}', {seed})"
        ));
        let value = |index: usize| {
            let whole = (index * 7919 + seed * 1237) % 10007;
            T::lit(if dtype.contains("int") {
                (whole % 251) as f64
            } else {
                whole as f64 / 4096.0 + 0.25
            })
        };
        let values = (0..shape.iter().product()).map(value).collect::<Vec<_>>();
        Ok(Buffer::from_slice(&self.cpu, &values)?.into_shape(shape)?)
    }

    /// Whether the program's argument asks for this work.
    pub fn wants(&self, name: &str) -> bool {
        format!("{name}, {}", self.label).contains(&self.wanted)
    }

    /// Checks that everyone computes the same, and prints a row with devbuf's time and the best peer's.
    ///
    /// In an expression, `$a` is an array and `$.sin` a function. `code` has one for NumPy, then
    /// optionally one for PyTorch and one for JAX, which otherwise use NumPy's.
    ///
    /// # Panics
    /// If a result differs.
    pub fn time<T: Number>(
        &self,
        name: &str,
        code: &[&str],
        work: impl Fn() -> Result<Buffer<T, Cpu>>,
    ) -> Result<()> {
        if self.wants(name) {
            let [ours, peer] = self.compare(name, code, work)?;
            report(
                &format!("{name}, {}", self.label),
                ours,
                peer,
                Target::Faster(LEAST),
            );
        }
        Ok(())
    }

    /// As [`time`](Self::time), for one point of a sweep, which goes to standard error.
    pub fn point<T: Number>(
        &self,
        sweep: &str,
        name: &str,
        code: &[&str],
        work: impl Fn() -> Result<Buffer<T, Cpu>>,
    ) -> Result<()> {
        let [ours, peer] = self.compare(name, code, work)?;
        let (ratio, micros) = (peer.seconds / ours.seconds, ours.seconds * 1e6);
        let (label, peer) = (&self.label, peer.name);
        eprintln!("{sweep}, {label}, {name}: {ratio:.2} of {peer}, {micros:.1} µs");
        Ok(())
    }

    /// Prints the geometric mean and the worst of the ratios since the last call.
    pub fn summarise(&self, subject: &str, has_mean_target: bool) {
        let ratios = self.ratios.take();
        let Some((name, worst)) = ratios.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return;
        };
        let (count, label) = (ratios.len(), &self.label);
        let mean = geometric_mean(&Vec::from_iter(ratios.iter().map(|&(_, ratio)| ratio)));
        report_ratio(
            &format!("{subject}: mean of {count}, {label}"),
            mean,
            has_mean_target.then_some(MEAN),
        );
        report_ratio(
            &format!("{subject}: worst, {name}, {label}"),
            *worst,
            Some(LEAST),
        );
    }

    fn compare<T: Number>(
        &self,
        name: &str,
        code: &[&str],
        work: impl Fn() -> Result<Buffer<T, Cpu>>,
    ) -> Result<[Timing; 2]> {
        let spelt = |index: usize, module: &str, prefix: &str| {
            let code = code.get(index).unwrap_or(&code[0]);
            code.replace("$.", &format!("{module}."))
                .replace('$', prefix)
        };
        let names = ('a'..='z').filter(|name| code[0].contains(&format!("${name}")));
        let arguments: String = names.map(|name| format!("jax_{name},")).collect();
        self.python.run(&format!(
            "jitted = jax.jit(lambda {arguments}: {})",
            spelt(2, "jax.numpy", "jax_")
        ));
        let peers = [
            ("NumPy", spelt(0, "np", "np_")),
            ("PyTorch", spelt(1, "torch", "torch_")),
            ("JAX", format!("jitted({arguments}).block_until_ready()")),
        ];

        let weighted = work()?.to_vec()?.into_iter().zip((1..=1009).cycle());
        let ours: f64 = weighted
            .map(|(value, weight)| value.to_f64().unwrap_or(f64::NAN) * f64::from(weight))
            .sum();
        let tolerance = if size_of::<T>() == 2 { 2e-2 } else { 1e-3 };
        // NumPy adds 16-bit floats in their own type, so its result may be far off.
        for (name, code) in &peers[usize::from(size_of::<T>() == 2)..] {
            let theirs = self.python.evaluate(&format!("checksum({code})"));
            assert!(
                (ours - theirs).abs() <= tolerance * ours.abs(),
                "{name}'s {code} gives {theirs}, not {ours}"
            );
        }

        let [numpy, torch, jax] = peers.map(|(name, code)| self.python.contender(name, &code));
        let ours = Contender::new("devbuf", || work().expect("it worked before"));
        let [ours, peers @ ..] = measure_within(self.budget, [ours, numpy, torch, jax]);
        let peer = fastest(peers);
        self.ratios
            .borrow_mut()
            .push((name.into(), peer.seconds / ours.seconds));
        Ok([ours, peer])
    }
}
