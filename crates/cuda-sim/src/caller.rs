//! What the stand-in remembers about each host thread.
//!
//! Nothing here has a destructor, so the driver can be called from other threads' destructors.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::config::CONFIG;
use crate::error::Status;
use crate::model::capture::Mode;

/// More than the number of exported functions.
const MAX_FUNCTIONS: usize = 256;
const MAX_CONTEXT_DEPTH: usize = 32;

/// The thread that made an object or queued some work.
#[derive(Clone, Copy)]
pub struct Caller {
    pub id: u64,
    pub tolerates_violations: bool,
}

pub struct ThreadState {
    pub caller: Caller,
    /// Device ordinals; the entry at `depth - 1` is current.
    contexts: [usize; MAX_CONTEXT_DEPTH],
    depth: usize,
    /// Calls of each function, by its index in the driver's list.
    pub calls: [u64; MAX_FUNCTIONS],
    pub host_blocks: u64,
    pub capture_mode: Mode,
    /// Counts down to the call that fails. Zero when no failure is planned.
    pub calls_until_failure: u64,
    pub planned_failure: Status,
    pub failed_call: Option<&'static str>,
    /// Set during a call, so that a host function that calls the driver is refused.
    pub inside_driver: bool,
}

impl ThreadState {
    fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            caller: Caller {
                id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
                tolerates_violations: CONFIG.tolerate_violations,
            },
            contexts: [0; MAX_CONTEXT_DEPTH],
            depth: 0,
            calls: [0; MAX_FUNCTIONS],
            host_blocks: 0,
            capture_mode: Mode::Global,
            calls_until_failure: 0,
            planned_failure: Status::UNKNOWN,
            failed_call: None,
            inside_driver: false,
        }
    }

    pub fn current_device(&self) -> Option<usize> {
        self.contexts[..self.depth].last().copied()
    }

    pub fn push_context(&mut self, device: usize) {
        assert!(
            self.depth < MAX_CONTEXT_DEPTH,
            "contexts are pushed and never popped"
        );
        self.contexts[self.depth] = device;
        self.depth += 1;
    }

    pub fn pop_context(&mut self) -> Option<usize> {
        let device = self.current_device()?;
        self.depth -= 1;
        Some(device)
    }

    /// Counts a call, and gives the status that it was planned to fail with.
    pub fn count_call(&mut self, name: &'static str, index: usize) -> Option<Status> {
        self.calls[index] += 1;
        self.calls_until_failure = self.calls_until_failure.checked_sub(1)?;
        (self.calls_until_failure == 0).then(|| {
            self.failed_call = Some(name);
            self.planned_failure
        })
    }
}

pub fn with<T>(action: impl FnOnce(&mut ThreadState) -> T) -> T {
    thread_local!(static STATE: RefCell<ThreadState> = RefCell::new(ThreadState::new()));
    STATE.with_borrow_mut(action)
}

pub fn current() -> Caller {
    with(|thread| thread.caller)
}

pub fn count_host_block() {
    with(|thread| thread.host_blocks += 1);
}
