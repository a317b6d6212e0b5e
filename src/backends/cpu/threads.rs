//! Splits work between the calling thread and a pool of workers.

use std::ops::Range;
use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Calls `job` on disjoint ranges that together cover `0..len`, and returns when all are done.
///
/// There are at most `threads` ranges (0 means one for each core), each on a thread of its own
/// and at least `min_len` long. Work too small to split runs here and never touches the pool.
#[inline]
pub(super) fn split(threads: usize, len: usize, min_len: usize, job: impl Fn(Range<usize>) + Sync) {
    if threads == 1 || len / 2 < min_len.max(1) {
        job(0..len);
    } else {
        let limit = if threads == 0 { usize::MAX } else { threads };
        split_in_pool(limit.min(len / min_len.max(1)), len, &job);
    }
}

fn split_in_pool(most_tasks: usize, len: usize, job: &(dyn Fn(Range<usize>) + Sync)) {
    let Some(pool) = pool() else {
        return job(0..len);
    };
    let tasks = most_tasks.min(pool.current_num_threads());
    let start = |task: usize| task * (len / tasks) + task.min(len % tasks);
    pool.in_place_scope(|scope| {
        for task in 1..tasks {
            scope.spawn(move |_| job(start(task)..start(task + 1)));
        }
        job(0..start(1));
    });
}

/// The workers, unless they could not be started or were left behind by a `fork`.
///
/// Rayon's global pool would panic in the first case and wait for ever in the second, which
/// Python's `multiprocessing` makes an everyday one.
fn pool() -> Option<&'static ThreadPool> {
    static OWNER: OnceLock<u32> = OnceLock::new();
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();

    if *OWNER.get_or_init(std::process::id) != std::process::id() {
        return None;
    }
    POOL.get_or_init(|| {
        let named = ThreadPoolBuilder::new().thread_name(|index| format!("devbuf-{index}"));
        named.build().ok()
    })
    .as_ref()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Mutex;

    #[test]
    fn ranges_cover_the_work_once_and_respect_both_limits() {
        for threads in [0, 1, 2, 3, 64] {
            for len in [0, 1, 2, 7, 100, 101, usize::MAX] {
                for min_len in [0, 1, 50, 51] {
                    let ranges = Mutex::new(Vec::new());
                    split(threads, len, min_len, |range| {
                        ranges.lock().unwrap().push(range)
                    });
                    let mut ranges = ranges.into_inner().unwrap();
                    ranges.sort_by_key(|range| range.start);

                    assert_eq!((ranges[0].start, ranges[ranges.len() - 1].end), (0, len));
                    assert!(ranges.windows(2).all(|pair| pair[0].end == pair[1].start));
                    assert!(threads == 0 || ranges.len() <= threads);
                    assert!(ranges.len() == 1 || ranges.iter().all(|range| range.len() >= min_len));
                }
            }
        }
    }
}
