//! The CPU backend inside other programs' thread pools and forks.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use devbuf::prelude::*;
use rayon::prelude::*;

#[cfg(target_os = "linux")]
#[path = "common/process.rs"]
mod process;

/// Enough for every operation below to be shared among threads.
const SHAPE: [usize; 2] = [512, 1024];

/// A fill, a copy, a map and a reduction.
fn work(x: &mut Buffer<f32, Cpu>) -> Result<()> {
    x.fill(1.0)?;
    x.map_in_place(|x| x + 1.0)?;
    assert_eq!(
        x.view().transpose().to_contiguous()?.sum()?,
        2.0 * x.len() as f32
    );
    Ok(())
}

fn pool() -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new()
        .num_threads(4)
        .build()
        .unwrap()
}

#[test]
fn a_call_under_a_lock_that_other_rayon_jobs_want_finishes() {
    let (done, finished) = mpsc::channel();
    thread::spawn(move || {
        let x = Mutex::new(Buffer::zeros(&Cpu::new(), &SHAPE).unwrap());
        let jobs = || {
            (0..24)
                .into_par_iter()
                .try_for_each(|_| work(&mut x.lock().unwrap()))
        };
        done.send(pool().install(jobs))
    });
    finished
        .recv_timeout(Duration::from_secs(300))
        .expect("a deadlock")
        .unwrap();
}

#[test]
fn a_call_never_runs_another_job_on_its_stack() -> Result<()> {
    thread_local!(static IS_IN_JOB: Cell<bool> = const { Cell::new(false) });
    let (live, most_live) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let job = |_| {
        assert!(!IS_IN_JOB.replace(true));
        most_live.fetch_max(live.fetch_add(1, Relaxed) + 1, Relaxed);
        work(&mut Buffer::zeros(&Cpu::new(), &SHAPE)?)?;
        live.fetch_sub(1, Relaxed);
        IS_IN_JOB.set(false);
        Ok::<_, Error>(())
    };
    pool().install(|| (0..24).into_par_iter().with_max_len(1).try_for_each(job))?;
    assert!(most_live.into_inner() <= 4);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn calls_from_a_rayon_pool_start_no_threads_of_their_own() -> Result<()> {
    if !process::is_alone_after("true") {
        return Ok(());
    }
    let (pool, threads) = (pool(), || {
        std::fs::read_dir("/proc/self/task").unwrap().count()
    });
    let before = threads();
    pool.install(|| work(&mut Buffer::zeros(&Cpu::new(), &SHAPE)?))?;
    assert_eq!(threads(), before);
    Ok(())
}

#[test]
fn a_destructor_at_thread_exit_can_still_compute() {
    struct Late(mpsc::Sender<Result<Vec<u8>>>);
    fn transposed() -> Result<Vec<u8>> {
        let x = Buffer::from_slice(&Cpu::new(), &[1u8, 2, 3, 4])?.into_shape(&[2, 2])?;
        x.view().transpose().map(|x| x + 1)?.to_vec()
    }
    impl Drop for Late {
        fn drop(&mut self) {
            self.0.send(transposed()).unwrap();
        }
    }
    thread_local!(static LATE: Cell<Option<Late>> = const { Cell::new(None) });
    let (sender, result) = mpsc::channel();
    thread::spawn(|| (LATE.set(Some(Late(sender))), transposed()));
    assert_eq!(result.recv().unwrap().unwrap(), [2, 4, 3, 5]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_forked_while_other_threads_compute_can_compute() {
    // A sanitizer's own locks do not survive such a fork.
    if process::is_sanitized() || !process::is_alone_after("true") {
        return;
    }
    let stop = AtomicBool::new(false);
    let fresh = || work(&mut Buffer::zeros(&Cpu::new(), &SHAPE).unwrap()).unwrap();
    let churn = || drop(Buffer::<u8, _>::zeros(&Cpu::new(), &[256 << 10]));
    thread::scope(|scope| {
        for busy in [&fresh as &(dyn Fn() + Sync), &churn] {
            scope.spawn(|| {
                while !stop.load(Relaxed) {
                    busy()
                }
            });
        }
        let forks = std::panic::catch_unwind(|| (0..12).for_each(|_| process::forked(fresh)));
        stop.store(true, Relaxed);
        forks.unwrap();
    });
}
