//! What people do every day, against the best of NumPy, PyTorch and jitted JAX. Everyone allocates
//! the result. An argument chooses the cases whose rows contain it.

// One expression is 400 operations deep.
#![recursion_limit = "1024"]

mod maps;
mod reductions;

use std::time::Duration;

use devbuf::Result;
use devbuf_benches::{Contest, thread_counts};

fn main() -> Result<()> {
    for threads in thread_counts() {
        let contest = Contest::new(threads, Duration::from_millis(700));
        maps::run(&contest)?;
        reductions::run(&contest)?;
        contest.summarise("every case", true);
    }
    Ok(())
}
