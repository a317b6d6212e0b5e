//! Tells a forked child from its parent.
//!
//! A child has its parent's memory but only the thread that forked. A lock or a `OnceLock` that
//! another thread held stays held for ever, and a driver's own threads are gone. So every global
//! is an atomic, a [`PerProcess`], or is reached only after a `ForkGuard`.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks one of std's mutexes, which share no table that a fork could leave locked.
/// A panic under the lock is not passed on.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts at 1, and is greater in a child than in any of its ancestors.
static GENERATION: AtomicUsize = AtomicUsize::new(1);

/// Stands for this process. Unlike its id, it costs no system call and is never reused.
#[inline]
pub(crate) fn generation() -> usize {
    #[cfg(unix)]
    count_forks();
    GENERATION.load(Relaxed)
}

#[cfg(unix)]
#[inline]
fn count_forks() {
    use std::sync::atomic::{AtomicBool, Ordering::Release};

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }

    // Not a `Once`, which is a lock. Threads that race here only count each fork twice.
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    if !IS_COUNTING.load(Acquire) {
        // SAFETY: the handler only changes an atomic, which a forked child may do.
        let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_COUNTING.store(status == 0, Release);
    }
}

/// A global that each process makes for itself. A child never touches or drops its parent's.
pub(crate) struct PerProcess<T> {
    latest: AtomicPtr<(usize, T)>,
    shared: PhantomData<T>,
}

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self {
            latest: AtomicPtr::new(ptr::null_mut()),
            shared: PhantomData,
        }
    }

    /// This process's value. Threads that race to be first may each call `make`; one value is kept.
    #[inline]
    pub(crate) fn get_or_init(&'static self, make: impl FnOnce() -> T) -> &'static T {
        let (generation, latest) = (generation(), self.latest.load(Acquire));
        // SAFETY: `replace` stores only boxes that are never freed.
        match unsafe { latest.as_ref() } {
            Some((owner, value)) if *owner == generation => value,
            _ => self.replace(latest, (generation, make())),
        }
    }

    #[cold]
    fn replace(&'static self, stale: *mut (usize, T), fresh: (usize, T)) -> &'static T {
        let fresh = Box::into_raw(Box::new(fresh));
        // SAFETY: a box that was stored is never freed, and one that was not is still ours alone.
        unsafe {
            match self.latest.compare_exchange(stale, fresh, AcqRel, Acquire) {
                Ok(_) => &(*fresh).1,
                Err(winner) => {
                    drop(Box::from_raw(fresh));
                    &(*winner).1
                }
            }
        }
    }
}
