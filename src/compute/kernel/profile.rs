//! What the generator needs to know about a device.

/// The language that a device compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Cuda,
    OpenCl,
}

/// How a device likes its work to be divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Processor {
    /// Neighbouring threads should touch neighbouring memory.
    Gpu,
    /// Each thread should walk a long run of its own, which the compiler vectorises.
    Cpu,
}

/// The facts about a device that shape its kernels and launches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub(crate) dialect: Dialect,
    pub(crate) processor: Processor,
    pub(crate) compute_units: usize,
    pub(crate) max_group_size: usize,
    /// The most threads to start at once. Larger work takes several launches.
    pub(crate) max_threads: u64,
    pub(crate) has_f64: bool,
}

impl Profile {
    /// A number of threads that fits the 32-bit counters of any driver.
    pub(crate) const PORTABLE_THREADS: u64 = 1 << 30;

    /// The threads in every group: a power of two. It never varies, as some runtimes compile
    /// again for each size.
    pub(super) fn group_size(&self) -> u64 {
        let preferred = match self.processor {
            Processor::Gpu => 256,
            Processor::Cpu => 8,
        };
        1 << self.max_group_size.clamp(1, preferred).ilog2()
    }

    /// How many groups keep the device busy, with enough over to even out their finishing times.
    pub(super) fn busy_groups(&self) -> u64 {
        let per_unit = match self.processor {
            Processor::Gpu => 32,
            Processor::Cpu => 8,
        };
        self.compute_units.max(1) as u64 * per_unit
    }
}
