//! Times contenders in turns, so that a busy spell on the machine falls on all of them.

use std::hint::black_box;
use std::time::{Duration, Instant};

use devbuf::device::Device;

/// Calls are batched until they take this long, which hides the clock's own cost.
const SAMPLE: Duration = Duration::from_millis(5);

/// A faster call is run once before each sample, to bring its data back into the cache.
const WARMED_BELOW: Duration = Duration::from_millis(30);

const MIN_ROUNDS: usize = 5;
const MAX_ROUNDS: usize = 31;

const BUDGET: Duration = Duration::from_secs(3);

/// One way of doing the work.
pub struct Contender<'a> {
    name: &'static str,
    time: Box<dyn FnMut(u64) -> Duration + 'a>,
    pub(crate) rest: Duration,
}

impl<'a> Contender<'a> {
    /// Times `work`, and the dropping of what it returns.
    pub fn new<R>(name: &'static str, mut work: impl FnMut() -> R + 'a) -> Self {
        Self::timed(name, move |calls| {
            let start = Instant::now();
            for _ in 0..calls {
                black_box(work());
            }
            start.elapsed()
        })
    }

    /// For work that keeps its own clock, to leave out its setup or wait once for a device.
    /// `time` does the work a given number of times, and returns how long that took.
    pub fn timed(name: &'static str, time: impl FnMut(u64) -> Duration + 'a) -> Self {
        Self {
            name,
            time: Box::new(time),
            rest: Duration::ZERO,
        }
    }

    /// Queues `work` again and again, and then waits for the device.
    pub fn queued<R>(
        name: &'static str,
        device: &'a impl Device,
        mut work: impl FnMut() -> devbuf::Result<R> + 'a,
    ) -> Self {
        Self::timed(name, move |calls| {
            let start = Instant::now();
            let queued = (0..calls).try_for_each(|_| work().map(drop));
            queued.and(device.synchronize()).expect("it worked before");
            start.elapsed()
        })
    }

    /// How many calls make a sample, and whether to warm up before one.
    fn calibrate(&mut self) -> (u64, bool) {
        // The first call may compile a kernel or fault pages in.
        (self.time)(1);
        let mut calls = 1;
        loop {
            let elapsed = (self.time)(calls);
            if elapsed >= SAMPLE {
                return (calls, calls > 1 || elapsed < WARMED_BELOW);
            }
            calls *= 2;
        }
    }
}

/// How long one call took.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The contender's name.
    pub name: &'static str,
    /// The lower quartile of the samples: noise only adds time, and the minimum rewards luck.
    pub seconds: f64,
}

/// Times every contender, and returns the timings in the same order.
pub fn measure<const N: usize>(contenders: [Contender<'_>; N]) -> [Timing; N] {
    measure_within(BUDGET, contenders)
}

/// As [`measure`], but starts no round beyond the minimum after `budget`.
pub fn measure_within<const N: usize>(
    budget: Duration,
    mut contenders: [Contender<'_>; N],
) -> [Timing; N] {
    let batches = contenders.each_mut().map(Contender::calibrate);
    let mut samples = [const { Vec::new() }; N];
    let start = Instant::now();
    for round in 0..MAX_ROUNDS {
        if round >= MIN_ROUNDS && start.elapsed() > budget {
            break;
        }
        for turn in 0..N {
            // Each round starts with another contender.
            let index = (round + turn) % N;
            let (contender, (calls, warm_up)) = (&mut contenders[index], batches[index]);
            if warm_up {
                (contender.time)(1);
            }
            samples[index].push((contender.time)(calls).as_secs_f64() / calls as f64);
            std::thread::sleep(contender.rest);
        }
    }
    std::array::from_fn(|index| {
        let samples = &mut samples[index];
        samples.sort_by(f64::total_cmp);
        Timing {
            name: contenders[index].name,
            seconds: samples[samples.len() / 4],
        }
    })
}

/// The best of several peers.
///
/// # Panics
///
/// If there are none.
pub fn fastest(timings: impl IntoIterator<Item = Timing>) -> Timing {
    timings
        .into_iter()
        .min_by(|a, b| a.seconds.total_cmp(&b.seconds))
        .expect("at least one peer")
}
