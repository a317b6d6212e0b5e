//! What the benchmark groups in `src/bin` share: timing, Python peers, and result rows.
//!
//! A group times devbuf and its peers in one call to [`measure`], and prints rows for
//! `scripts/bench` to put in a table.
//!
//! ```no_run
//! use devbuf_benches::{Contender, Python, Target, measure, report};
//!
//! let values = vec![1.0f32; 1000];
//! let python = Python::start(1);
//! python.run("x = np.ones(1000, 'f4')");
//! let [ours, numpy] = measure([
//!     Contender::new("devbuf", || values.iter().sum::<f32>()),
//!     python.contender("NumPy", "x.sum()"),
//! ]);
//! report("sum of 1000", ours, numpy, Target::Within(0.10));
//! ```

mod contest;
mod peak;
mod python;
mod rows;
mod timing;

pub use contest::Contest;
pub use peak::report_peak;
pub use python::{Python, python_dtype};
pub use rows::{Target, report, report_limit, report_ratio, report_skip};
pub use timing::{Contender, Timing, fastest, measure, measure_within};

/// The thread counts to compare at: one, and one for each core.
pub fn thread_counts() -> Vec<usize> {
    let mut counts = vec![
        1,
        std::thread::available_parallelism().map_or(1, usize::from),
    ];
    counts.dedup();
    counts
}

/// "1 thread" or "8 threads", for the name of a row.
pub fn threads_label(threads: usize) -> String {
    format!("{threads} thread{}", if threads == 1 { "" } else { "s" })
}

/// The mean of some ratios, in which twice as fast cancels half as fast.
pub fn geometric_mean(ratios: &[f64]) -> f64 {
    let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
    (logarithms / ratios.len() as f64).exp()
}

/// Whether the CUDA driver is a card's. The stand-in has no speed to report.
pub fn is_on_hardware() -> bool {
    std::env::var_os("DEVBUF_CUDA_STAND_IN").is_none()
}
