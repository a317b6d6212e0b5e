//! Keeps memory that a `cl_mem` lies over until the driver's last reference to it has gone.
//!
//! Only the object's destructor callback tells when that is. It can come late and on
//! a driver's thread, where neither OpenCL calls nor foreign deleters are allowed.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;
use std::{mem, thread};

use cl3::ext::cl_mem;
use cl3::memory::set_mem_object_destructor_callback;

use super::error::Status;
use super::fork;
use super::handle::Mem;
use crate::process::lock;

/// How long a driver's own threads get to let go of an idle object.
const PATIENCE: Duration = Duration::from_millis(20);
/// The same after it was late: just enough to notice that it is prompt again.
const GLANCE: Duration = Duration::from_micros(500);

/// Whether a context's last object outlasted [`PATIENCE`]. Some drivers destroy objects only
/// at a later call or in a sweep, and then it is no use to wait.
#[derive(Clone, Default)]
pub(super) struct Lateness(Arc<AtomicBool>);

/// Tells when the driver has destroyed a `cl_mem`.
pub(super) struct Loan(Arc<Watch>, Lateness);

#[derive(Default)]
struct Watch {
    stage: Mutex<Stage>,
    changed: Condvar,
}

#[derive(Default)]
enum Stage {
    #[default]
    InUse,
    /// Still in use, and this value is to be dropped afterwards.
    Abandoned(Box<dyn Send>, &'static Sender<Box<dyn Send>>),
    Over,
}

impl Loan {
    pub(super) fn watch(mem: &Mem, lateness: &Lateness) -> Status<Self> {
        extern "C" fn destroyed(_: cl_mem, watch: *mut c_void) {
            // SAFETY: this is the count from below, and the callback runs once.
            let watch = unsafe { Arc::from_raw(watch.cast::<Watch>()) };
            let stage = mem::replace(&mut *lock(&watch.stage), Stage::Over);
            watch.changed.notify_all();
            if let Stage::Abandoned(owner, reaper) = stage {
                mem::forget(reaper.send(owner));
            }
        }
        let watch = Arc::new(Watch::default());
        let count = Arc::into_raw(watch.clone()).cast_mut().cast();
        // SAFETY: `mem` is live, and the callback takes over the count.
        unsafe { set_mem_object_destructor_callback(mem.raw(), destroyed, count) }
            .inspect_err(|_| destroyed(mem.raw(), count))?;
        Ok(Self(watch, lateness.clone()))
    }

    /// Gives the driver a moment to destroy the object, which we have released. If it has
    /// `escaped`, a delay may be someone else's doing, and says nothing about the driver.
    pub(super) fn wait_briefly(&self, escaped: bool) {
        let Self(watch, Lateness(is_late)) = self;
        let patience = match is_late.load(Relaxed) {
            true => GLANCE,
            false => PATIENCE,
        };
        let in_use = |stage: &mut Stage| matches!(stage, Stage::InUse);
        drop((watch.changed).wait_timeout_while(lock(&watch.stage), patience, in_use));
        if !escaped {
            is_late.store(!self.is_over(), Relaxed);
        }
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(*lock(&self.0.stage), Stage::Over)
    }

    /// Drops `owner` now if the object is destroyed, and otherwise once it is.
    pub(super) fn then_drop(self, owner: impl Send + 'static) {
        let Ok(mut stage) = fork::lock(&self.0.stage) else {
            return mem::forget(owner);
        };
        match *stage {
            Stage::InUse => match reaper() {
                Some(reaper) => *stage = Stage::Abandoned(Box::new(owner), reaper),
                None => mem::forget(owner),
            },
            _ => drop(stage),
        }
    }
}

/// The thread that drops what callbacks send it, or `None` if it cannot be started.
fn reaper() -> Option<&'static Sender<Box<dyn Send>>> {
    static REAPER: OnceLock<Option<Sender<Box<dyn Send>>>> = OnceLock::new();
    let start = || {
        let (sender, owners) = channel::<Box<dyn Send>>();
        let reap = move || {
            for owner in owners {
                let _ = catch_unwind(AssertUnwindSafe(|| drop(owner)));
            }
        };
        let thread = thread::Builder::new().name("devbuf-opencl".into());
        thread.spawn(reap).ok().map(|_| sender)
    };
    REAPER.get_or_init(start).as_ref()
}
