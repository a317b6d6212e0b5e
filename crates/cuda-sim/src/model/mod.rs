//! The simulated devices and everything that lives on them, behind one lock.

pub mod blas;
pub mod capture;
pub mod clock;
pub mod copy;
pub mod image;
pub mod kernel;
pub mod memory;
pub mod pool;
pub mod stream;
pub mod table;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex, MutexGuard};

use crate::caller::{self, Caller};
use crate::config::CONFIG;
use crate::error::{Error, Result, Status, require};
use table::{Handle, Table};

/// One life of a device's primary context. Objects do not survive its last release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Context {
    pub device: usize,
    life: u64,
}

/// Where an object came from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub context: Context,
    pub thread: u64,
}

impl Origin {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            thread: caller::current().id,
        }
    }
}

#[derive(Default)]
pub struct Device {
    pub retains: u64,
    life: u64,
    /// Devices whose unpooled memory this one's kernels may touch.
    pub peers: BTreeSet<usize>,
    /// What `cuCtxWaitEvent` makes the later work of every stream follow.
    pub after: clock::Clock,
    /// Bytes allocated outside pools.
    pub used: usize,
    pub default_pool: Handle,
    pub current_pool: Handle,
}

#[derive(Default)]
pub struct Driver {
    pub initialised: bool,
    pub captures: capture::Captures,
    /// Set by a test, so that no query finishes work.
    pub is_held: bool,
    pub devices: Vec<Device>,
    pub memory: memory::Memory,
    pub pools: Table<pool::Pool>,
    pub schedule: stream::Schedule,
    pub events: Table<stream::Event>,
    pub modules: Table<kernel::Module>,
    pub functions: Table<kernel::Function>,
    pub blas: Table<blas::Session>,
    pub arrays: Table<image::Array>,
    pub surfaces: Table<image::Surface>,
    pub textures: Table<image::Texture>,
    /// Each function's index in a thread's call counts.
    pub call_indices: HashMap<&'static str, usize>,
    /// For each offending thread, the number of violations and the latest.
    pub violations: BTreeMap<u64, (u64, Box<str>)>,
}

impl Driver {
    pub fn lock() -> MutexGuard<'static, Self> {
        static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
            let mut driver = Driver::default();
            for device in 0..CONFIG.devices {
                let pool = driver.pools.insert(pool::Pool::new(device, None, 0));
                driver.devices.push(Device {
                    default_pool: pool,
                    current_pool: pool,
                    ..Device::default()
                });
            }
            Mutex::new(driver)
        });
        DRIVER.lock().expect("a panic in the stand-in aborts")
    }

    /// Checks a `CUdevice`.
    pub fn ordinal(&self, device: i32) -> Result<usize> {
        require(
            (0..self.devices.len() as i32).contains(&device),
            Status::INVALID_DEVICE,
        )?;
        Ok(device as usize)
    }

    pub fn primary_context(&self, device: usize) -> Result<Context> {
        let context = Context {
            device,
            life: self.devices[device].life,
        };
        self.check_alive(context).map(|()| context)
    }

    pub fn current_context(&self) -> Result<Context> {
        let device = caller::with(|thread| thread.current_device())
            .ok_or_else(|| Status::INVALID_CONTEXT.violation("no context is current"))?;
        self.primary_context(device)
    }

    pub fn check_alive(&self, context: Context) -> Result {
        let device = &self.devices[context.device];
        if device.retains == 0 || device.life != context.life {
            return Err(Status::CONTEXT_IS_DESTROYED.violation(format!(
                "the context of device {} was released",
                context.device
            )));
        }
        Ok(())
    }

    /// Checks that `what`, which belongs to `owner`, is used in its own context.
    pub fn check_current(&self, owner: Context, what: &str) -> Result {
        self.check_alive(owner)?;
        let current = self.current_context()?;
        if current != owner {
            return Err(Status::INVALID_CONTEXT.violation(format!(
                "wrong context: the {what} belongs to device {}, but device {} is current",
                owner.device, current.device
            )));
        }
        Ok(())
    }

    /// The real driver frees a context's objects with it. They are kept here, unusable, so that
    /// a leak still shows in the counts.
    pub fn release_context(&mut self, device: usize) -> Result {
        let context = self.primary_context(device)?;
        self.devices[device].retains -= 1;
        if self.devices[device].retains > 0 {
            return Ok(());
        }
        let finished = self.synchronize_context(context);
        self.devices[device].life += 1;
        self.devices[device].peers.clear();
        for other in &mut self.devices {
            other.peers.remove(&device);
        }
        finished
    }

    /// Turns an error into its status. A violation aborts the process unless its thread expects
    /// it, because a status that is returned to a destructor would go unseen.
    pub fn report(&mut self, error: Error, culprit: Caller) -> Status {
        if let Some(message) = error.violation {
            eprintln!("cuda-sim: violation: {message}");
            if !culprit.tolerates_violations {
                let thread = std::backtrace::Backtrace::capture();
                eprintln!("cuda-sim: aborting; backtrace of the call that found it: {thread}");
                std::process::abort();
            }
            let (count, latest) = self.violations.entry(culprit.id).or_default();
            *count += 1;
            *latest = message;
        }
        error.status
    }
}
