//! Shares work between the calling thread and workers that have nothing else to do.
//!
//! The caller never waits for a worker to start, and never runs a job but its own. It offers the
//! work, does whatever nobody has claimed, and then blocks only for the parts that are under way.
//! A rayon `scope` would run other jobs on the caller's stack, under whatever locks it holds.

use std::any::Any;
use std::cell::Cell;
use std::iter::{from_fn, once};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::process::PerProcess;

/// The work that repays a thread that is awake, and how many times that repays waking one.
const WORK_PER_THREAD: usize = 1 << 19;
const WAKING: usize = 3;

/// About how long an idle rayon worker looks for work before it sleeps.
const AWAKE: Duration = Duration::from_micros(10);

thread_local! {
    /// When this thread last finished work that could have been shared.
    static LAST_END: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Each thread's share is claimed in this many parts, so that a late one costs little.
pub(super) const PARTS_PER_THREAD: usize = 8;

/// How many parts some work should have, for so many threads to share it evenly.
#[inline]
pub(super) fn parts(threads: usize) -> usize {
    match threads {
        ..2 => 1,
        _ => threads * PARTS_PER_THREAD,
    }
}

/// How long to wait for the last parts without sleeping. Waking takes about as long.
const SPIN: Duration = Duration::from_micros(100);

/// The ranges of some work that fall to one thread, which claims each as it comes to it.
pub(super) type Parts<'a> = &'a mut dyn Iterator<Item = Range<usize>>;

type Job<'a> = dyn Fn(Parts<'_>) + Sync + 'a;

/// A pointer that the threads of one job may share.
#[derive(Clone, Copy)]
pub(crate) struct Address(pub(crate) *mut u8);

// SAFETY: an address is only data. Those who use it keep threads to separate elements.
unsafe impl Sync for Address {}

impl Address {
    /// A closure that named the field would capture the bare pointer.
    #[inline(always)]
    pub(crate) fn get(self) -> *mut u8 {
        self.0
    }
}

/// Calls `job` once on each thread that takes part, and returns when all are done. Their ranges are
/// disjoint, and cover `0..len` if each job takes all that it is given.
///
/// At most `threads` threads take part (0 means one for each core), and no more than the `work`
/// repays. Work too small to share runs here and never touches a pool.
#[inline]
pub(super) fn split(threads: usize, len: usize, work: usize, job: impl Fn(Parts<'_>) + Sync) {
    if threads == 1 || worthwhile(work) < 2 {
        return job(&mut once(0..len));
    }
    let most = if threads == 0 { len } else { threads.min(len) };
    match worthwhile_now(work).min(most) {
        ..2 => job(&mut once(0..len)),
        threads => share(threads, len, &job),
    }
    LAST_END.set(Some(Instant::now()));
}

/// How many threads so many simple operations could repay, if they were awake. Moving a byte is one.
#[inline]
pub(super) fn worthwhile(work: usize) -> usize {
    work / WORK_PER_THREAD
}

/// How many it would repay now. Work in quick succession finds them awake, or wakes them for what follows.
#[inline]
pub(super) fn worthwhile_now(work: usize) -> usize {
    match worthwhile(work) >= 2 && LAST_END.get().is_some_and(|end| end.elapsed() < AWAKE) {
        true => worthwhile(work),
        false => worthwhile(work) / WAKING,
    }
}

/// The most threads that [`split`] would use with this limit.
pub(super) fn available(threads: usize) -> usize {
    match threads {
        0 if rayon_core::current_thread_index().is_some() => rayon_core::current_num_threads(),
        0 => Workers::get()
            .pool
            .as_ref()
            .map_or(1, |pool| pool.current_num_threads() + 1),
        _ => threads,
    }
}

fn share(threads: usize, len: usize, job: &Job<'_>) {
    if let Some(has_backlog) = rayon_core::current_thread_has_pending_tasks() {
        // The caller's own pool knows which cores are free: only an idle worker takes an offer.
        let threads = if has_backlog {
            1
        } else {
            threads.min(rayon_core::current_num_threads())
        };
        return offer(threads, len, job, |offer, home| {
            rayon_core::spawn(move || offer.accept(home))
        });
    }
    let workers = Workers::get();
    let others = workers.busy.fetch_add(1, Relaxed);
    let _caller = Busy(workers);
    let Some(pool) = &workers.pool else {
        return job(&mut once(0..len));
    };
    let free = (pool.current_num_threads() + 1).saturating_sub(others);
    offer(threads.min(free), len, job, |offer, home| {
        workers.busy.fetch_add(1, Relaxed);
        let busy = Busy(workers);
        pool.spawn(move || offer.accept_while(busy, home));
    });
}

/// Has `spawn` invite `threads - 1` helpers, and works alongside those that come.
fn offer(threads: usize, len: usize, job: &Job<'_>, spawn: impl Fn(Arc<Offer>, usize)) {
    if threads < 2 {
        return job(&mut once(0..len));
    }
    let work = Shares {
        job,
        len,
        claimed: (0..threads).map(|_| Claimed::default()).collect(),
        panic: Mutex::new(None),
    };
    {
        // SAFETY: only the lifetimes change. Helpers use the reference under the read lock, and
        // `Withdrawal` removes it under the write lock before `work` is dropped, even on a panic.
        let lent = unsafe { std::mem::transmute::<&Shares<'_>, &'static Shares<'static>>(&work) };
        let offer = Withdrawal(Arc::new(Offer(RwLock::new(Some(lent)))));
        (1..threads).for_each(|home| spawn(offer.0.clone(), home));
        work.claim_all(0);
    }
    if let Ok(Some(panic)) = work.panic.into_inner() {
        resume_unwind(panic);
    }
}

struct Shares<'a> {
    job: &'a Job<'a>,
    len: usize,
    claimed: Vec<Claimed>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// How many parts of one thread's share have been claimed, on cache lines that no other count shares.
#[derive(Default)]
#[repr(align(128))]
struct Claimed(AtomicUsize);

impl Shares<'_> {
    /// Starts with the share `home`, which this core's cache may hold from an earlier call.
    fn claim_all(&self, home: usize) {
        let parts = self.claimed.len() * PARTS_PER_THREAD;
        let start = |part: usize| (part as u128 * self.len as u128 / parts as u128) as usize;
        let claim = |share: usize| {
            let within = self.claimed[share].0.fetch_add(1, Relaxed);
            let part = share * PARTS_PER_THREAD + within;
            (within < PARTS_PER_THREAD).then(|| start(part)..start(part + 1))
        };
        let shares = (home..self.claimed.len()).chain(0..home);
        let ranges = shares.flat_map(|share| from_fn(move || claim(share)));
        let mut ranges = ranges.filter(|range| !range.is_empty()).peekable();
        if ranges.peek().is_some() {
            (self.job)(&mut ranges);
        }
    }
}

/// The shares, for as long as their caller is still there.
struct Offer(RwLock<Option<&'static Shares<'static>>>);

impl Offer {
    fn accept(&self, home: usize) {
        self.accept_while((), home);
    }

    /// Drops `token` before the caller can see that this thread has finished.
    fn accept_while(&self, token: impl Sized, home: usize) {
        let Ok(offer) = self.0.try_read() else { return };
        if let Some(work) = *offer
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| work.claim_all(home)))
        {
            *work.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
        drop(token);
    }
}

/// On drop, waits for the helpers that have started, and turns the others away.
struct Withdrawal(Arc<Offer>);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        let (lock, start) = (&self.0.0, Instant::now());
        while lock.try_write().is_err() && start.elapsed() < SPIN {
            std::thread::yield_now();
        }
        *lock.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// The helpers of callers that are in no rayon pool. Rayon's global one would panic if it could not
/// start, and would be lost in a fork.
struct Workers {
    /// One for each core but the caller's, or `None` if that is none or they could not start.
    pool: Option<ThreadPool>,
    /// The callers and invited helpers, which together should not outnumber the cores.
    busy: AtomicUsize,
}

impl Workers {
    fn get() -> &'static Self {
        static WORKERS: PerProcess<Workers> = PerProcess::new();
        WORKERS.get_or_init(|| {
            let asked = std::env::var("RAYON_NUM_THREADS").ok();
            let asked = asked.and_then(|count| count.parse().ok());
            let cores = asked.or_else(|| std::thread::available_parallelism().ok());
            let helpers = cores
                .map(|cores| cores.get() - 1)
                .filter(|&count| count > 0);
            let named = ThreadPoolBuilder::new().thread_name(|index| format!("devbuf-{index}"));
            Self {
                pool: helpers.and_then(|count| named.num_threads(count).build().ok()),
                busy: AtomicUsize::new(0),
            }
        })
    }
}

struct Busy(&'static Workers);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    fn in_pool(threads: usize, work: impl FnOnce() + Send) {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(work);
    }

    #[test]
    fn ranges_cover_the_work_once_on_no_more_threads_than_allowed() {
        let two = 2 * WORK_PER_THREAD;
        let check = || {
            for threads in [0, 1, 2, 3, 64] {
                for len in [0, 1, 2, 7, 100, 101, usize::MAX] {
                    for work in [0, two - 1, two, WAKING * two, usize::MAX] {
                        let calls = Mutex::new(Vec::new());
                        split(threads, len, work, |parts| {
                            for range in parts {
                                calls.lock().unwrap().push((range, thread::current().id()));
                            }
                        });
                        let mut calls = calls.into_inner().unwrap();
                        calls.sort_by_key(|call| call.0.start);
                        let used = HashSet::<_>::from_iter(calls.iter().map(|call| call.1)).len();

                        assert_eq!((calls[0].0.start, calls[calls.len() - 1].0.end), (0, len));
                        assert!(
                            calls
                                .windows(2)
                                .all(|pair| pair[0].0.end == pair[1].0.start)
                        );
                        assert!(threads == 0 || used <= threads);
                        assert!(used == 1 || used <= worthwhile(work));
                    }
                }
            }
        };
        check();
        in_pool(5, check);
    }

    #[test]
    fn idle_workers_of_the_callers_pool_help_and_their_panics_reach_the_caller() {
        in_pool(3, || {
            let (caller, all_three) = (thread::current().id(), Barrier::new(3));
            let result = catch_unwind(AssertUnwindSafe(|| {
                split(0, 3, usize::MAX, |_| {
                    all_three.wait();
                    assert_eq!(thread::current().id(), caller);
                })
            }));
            assert!(result.is_err());
        });
    }

    #[test]
    fn small_work_wakes_nobody_after_a_pause() {
        in_pool(2, || {
            for _ in 0..2 {
                thread::sleep(AWAKE);
                split(0, 1000, 2 * WORK_PER_THREAD, |parts| {
                    assert_eq!(parts.next(), Some(0..1000))
                });
            }
        });
    }

    #[test]
    fn a_pool_with_a_backlog_is_offered_nothing() {
        in_pool(2, || {
            let (started, finished) = (Barrier::new(2), Barrier::new(2));
            rayon_core::scope(|scope| {
                scope.spawn(|_| _ = (started.wait(), finished.wait()));
                started.wait();
                scope.spawn(|_| {});
                let calls = AtomicUsize::new(0);
                split(0, 1000, usize::MAX, |parts| {
                    _ = calls.fetch_add(parts.count(), Relaxed)
                });
                finished.wait();
                assert_eq!(calls.into_inner(), 1);
            });
        });
    }
}
