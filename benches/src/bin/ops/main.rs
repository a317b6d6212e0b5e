//! `ops`, apart from products, against the better of NumPy and PyTorch; and how its costs grow.
//!
//! An argument chooses the rows that contain it.

mod cases;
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
    for threads in thread_counts() {
        cases::run(&rivals::Rivals::new(threads))?;
    }
    growth::run()
}
