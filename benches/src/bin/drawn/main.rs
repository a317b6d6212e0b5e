//! Cases that nobody chose, against the best of NumPy, PyTorch and jitted JAX: the type, shape, views
//! and work are drawn at random. One argument chooses the cases that contain it, and a second the seed.
//!
//! The rows give the mean and the worst. Every case goes to standard error.

mod case;
mod operand;

use std::time::Duration;

use devbuf::Result;
use devbuf_benches::{Contest, thread_counts};

const CASES: usize = 400;

fn main() -> Result<()> {
    let seed = std::env::args().nth(2);
    let seed = seed.map_or(0, |seed| seed.parse().expect("the seed is a number"));
    for threads in thread_counts() {
        let contest = Contest::new(threads, Duration::ZERO);
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..CASES).try_for_each(|_| case::time(&contest, &mut rng))?;
        contest.summarise("drawn", true);
    }
    Ok(())
}
