//! What the CPU backend has of its own: a thread count, a portable path and direct host access.

use std::time::Instant;

use devbuf::prelude::*;

fn main() -> Result<()> {
    let all = Cpu::new();
    let configurations = [
        ("every core", all),
        ("one thread", all.with_threads(1)),
        ("one thread, portable", all.with_threads(1).portable()),
    ];
    for (name, cpu) in configurations {
        let mut x = Buffer::<f32, _>::zeros(&cpu, &[1 << 20])?;
        for (i, value) in x.host_mut()?.iter_mut().enumerate() {
            *value = (i % 1000) as f32 / 1000.0;
        }

        // Threads and vector width change how long a sum takes, but not its bits.
        let start = Instant::now();
        let squares = x.map_reduce(reduce::Sum, |x| x * x)?.get()?;
        println!("{name}: {squares} in {:.1?}", start.elapsed());
    }
    Ok(())
}
