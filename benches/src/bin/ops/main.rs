//! `ops`, apart from products, against the better of NumPy and PyTorch; and how its costs grow.
//!
//! An argument chooses the rows that contain it, or one of its parts between `|`. `CUDA` chooses the card's.

mod cases;
mod cuda;
mod growth;
mod rivals;

use devbuf::Result;
use devbuf_benches::thread_counts;

fn is_wanted(row: &str) -> bool {
    std::env::args()
        .nth(1)
        .unwrap_or_default()
        .split('|')
        .any(|part| row.contains(part))
}

fn main() -> Result<()> {
    if std::env::args()
        .nth(1)
        .is_some_and(|wanted| wanted == "CUDA")
    {
        return cuda::run();
    }
    for threads in thread_counts() {
        cases::run(&rivals::Rivals::new(threads))?;
    }
    growth::run()?;
    if is_wanted("CUDA") {
        cuda::run()
    } else {
        Ok(())
    }
}
