//! The simulated hardware, as the environment describes it.

use std::sync::LazyLock;

pub struct Config {
    pub devices: usize,
    /// Bytes of memory on each device.
    pub memory: usize,
    /// The most bytes that may be pinned at once.
    pub pinned_memory: usize,
    /// As 80 for compute capability 8.0.
    pub architecture: usize,
    pub pools: bool,
    pub concurrent_managed: bool,
    pub peer_access: bool,
    pub driver_version: usize,
    /// The Fortran BLAS that does the work of cuBLAS.
    pub blas: String,
    pub tolerate_violations: bool,
    pub trace: bool,
}

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| Config {
    devices: setting("CUDA_SIM_DEVICES", 2),
    memory: setting("CUDA_SIM_MEMORY_MIB", 8192) << 20,
    pinned_memory: setting("CUDA_SIM_PINNED_MIB", 4096) << 20,
    architecture: setting("CUDA_SIM_ARCHITECTURE", 80),
    pools: setting("CUDA_SIM_POOLS", 1) != 0,
    concurrent_managed: setting("CUDA_SIM_CONCURRENT_MANAGED", 1) != 0,
    peer_access: setting("CUDA_SIM_PEER_ACCESS", 1) != 0,
    driver_version: setting("CUDA_SIM_DRIVER_VERSION", 13000),
    blas: std::env::var("CUDA_SIM_BLAS").unwrap_or_else(|_| "libblas.so.3".into()),
    tolerate_violations: setting("CUDA_SIM_TOLERATE_VIOLATIONS", 0) != 0,
    trace: setting("CUDA_SIM_TRACE", 0) != 0,
});

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}"))
    })
}

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const MAX_SHARED: usize = 48 << 10;
pub const MAX_SHARED_OPT_IN: usize = 163 << 10;
pub const MAX_THREADS_PER_MULTIPROCESSOR: u32 = 2048;
pub const MAX_PITCH: usize = i32::MAX as usize;
pub const PITCH_ALIGNMENT: usize = 512;
pub const MAX_ARRAY_1D: usize = 131072;
pub const MAX_SURFACE_1D: usize = 32768;
pub const MAX_ARRAY_2D: [usize; 2] = [131072, 65536];
pub const MAX_ARRAY_3D: usize = 16384;

/// The value of a `CUdevice_attribute`, if it is modelled.
pub fn device_attribute(attribute: u32, ordinal: usize) -> Option<usize> {
    let axis = |first: u32| (attribute - first) as usize;
    Some(match attribute {
        1 => MAX_THREADS_PER_BLOCK as usize,
        2..=4 => MAX_BLOCK[axis(2)] as usize,
        5..=7 => MAX_GRID[axis(5)] as usize,
        8 => MAX_SHARED,
        9 => 64 << 10, // constant memory
        10 => 32,      // warp size
        11 => MAX_PITCH,
        12 | 82 => 65536,           // registers of a block, and of a multiprocessor
        13 | 36 => 1_000_000,       // core and memory clocks, in kHz
        14 | 30 => PITCH_ALIGNMENT, // texture and surface alignment
        16 => 4, // multiprocessors: few, so that grids sized by them are quick to interpret
        21 => MAX_ARRAY_1D,
        22..=23 => MAX_ARRAY_2D[axis(22)],
        24..=26 | 58..=60 => MAX_ARRAY_3D,
        33 => ordinal + 1, // PCI bus
        37 => 256,         // memory bus width
        38 => 4 << 20,     // L2 cache
        39 => MAX_THREADS_PER_MULTIPROCESSOR as usize,
        40 => 2,  // copy engines
        51 => 32, // texture pitch alignment
        55 => MAX_SURFACE_1D,
        56..=57 => MAX_ARRAY_2D[axis(56)],
        75 => CONFIG.architecture / 10, // compute capability, major
        76 => CONFIG.architecture % 10, // and minor
        81 => 164 << 10,                // shared memory of a multiprocessor
        89 => CONFIG.concurrent_managed.into(),
        97 => MAX_SHARED_OPT_IN,
        106 => 32, // blocks on a multiprocessor
        115 => CONFIG.pools.into(),
        // Copy overlap, mapped host memory, concurrent kernels, unified addressing, stream
        // priorities, managed memory, host pointers for registered memory, host registration.
        15 | 19 | 31 | 41 | 78 | 83 | 91 | 99 => 1,
        // Watchdog, integrated, compute mode, ECC, PCI device, TCC, PCI domain, multi-GPU board,
        // pageable access (two), cooperative launch, direct managed access, virtual memory.
        17 | 18 | 20 | 32 | 34 | 35 | 50 | 84 | 88 | 100 | 95 | 101 | 102 => 0,
        _ => return None,
    })
}
