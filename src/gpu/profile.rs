//! What kernels and launches need to know about a device.

/// How a device likes its work to be divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Processor {
    /// Neighbouring threads should touch neighbouring memory.
    Gpu,
    /// Each thread should walk a long run of its own, which the compiler vectorises.
    Cpu,
}

/// The facts about a device that shape its kernels and launches.
///
/// Every device has integers of 8 to 64 bits, and 32 KiB of memory for a group.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// What kind of device it is.
    pub processor: Processor,
    /// How many groups it runs at once, at least.
    pub compute_units: usize,
    /// The most threads in a group.
    pub max_group_size: usize,
    /// The most threads in a launch. Larger work takes several.
    pub max_threads: u64,
    /// The most groups in a launch, likewise.
    pub max_groups: u64,
    /// The most bytes of arguments that a launch takes by value. More go in a buffer.
    pub max_argument_bytes: usize,
    /// The threads of a subgroup: a power of two, up to 64. It is 1 if the device has none.
    pub subgroup_size: usize,
    /// Whether it computes with `f64`.
    pub has_f64: bool,
    /// Whether it has atomics of 64 bits.
    pub has_64_bit_atomics: bool,
    /// Whether it has an instruction for a product and a sum that are rounded once.
    pub has_fma: bool,
}

impl Profile {
    /// A device with nothing optional, which launches 2^30 threads with 896 bytes of arguments.
    pub const fn new(processor: Processor, compute_units: usize, max_group_size: usize) -> Self {
        Self {
            processor,
            compute_units,
            max_group_size,
            // This fits the 32-bit counters of any driver.
            max_threads: 1 << 30,
            max_groups: i32::MAX as u64,
            // OpenCL promises 1024, and the pointers need some of them.
            max_argument_bytes: 896,
            subgroup_size: 1,
            has_f64: false,
            has_64_bit_atomics: false,
            has_fma: false,
        }
    }

    /// The group size that suits most kernels.
    pub(crate) fn group_size(&self) -> usize {
        self.group_size_up_to(match self.processor {
            Processor::Gpu => 256,
            Processor::Cpu => 8,
        })
    }

    /// The largest power of two that the device and `most` allow.
    pub(crate) fn group_size_up_to(&self, most: usize) -> usize {
        let threads = usize::try_from(self.max_threads).unwrap_or(usize::MAX);
        1 << most.min(self.max_group_size).min(threads).max(1).ilog2()
    }

    /// How many groups keep the device busy, with enough over to even out their finishing times.
    pub(crate) fn busy_groups(&self) -> u64 {
        let per_unit = match self.processor {
            Processor::Gpu => 32,
            Processor::Cpu => 8,
        };
        self.compute_units.max(1) as u64 * per_unit
    }
}
