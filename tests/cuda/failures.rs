//! Every driver call fails in turn, on the stand-in.

use devbuf::cuda::{Advice, Cuda, CudaManaged, CudaPinned};
use devbuf::dlpack::Stream;
use devbuf::prelude::*;

use crate::support::{Sim, sim_with};

const UNKNOWN: i32 = 999;
const OUT_OF_MEMORY: i32 = 2;
const VALUES: [f32; 4] = [1.0, 2.0, 3.0, 4.0];

/// The calls that a destructor makes, or that only make later waits shorter. Any other
/// failure must come back as an error.
const MAY_GO_UNREPORTED: [&str; 8] = [
    "cuCtx",
    "cuEvent",
    "cuMemFree",
    "cuModuleUnload",
    "cuStreamDestroy",
    "cuStreamSynchronize",
    "cuStreamWaitEvent",
    // Pooled allocation tries again after it runs out of memory.
    "cuMemAllocFromPoolAsync 2",
];

/// Buffers that exist before the failure, with work still queued on them.
struct World {
    gpu: Cuda,
    other: Cuda,
    on_gpu: SharedBuffer<f32, Cuda>,
    pinned: SharedBuffer<f32, CudaPinned>,
    managed: SharedBuffer<f32, CudaManaged>,
}

impl World {
    fn new() -> Result<Self> {
        let gpu = Cuda::new(0)?;
        let source = Buffer::from_slice(&gpu, &VALUES)?;
        Ok(Self {
            other: gpu.new_stream()?,
            on_gpu: source.to_contiguous()?.into_shared(),
            pinned: source.to_device(&gpu.pinned())?.into_shared(),
            managed: source.to_device(&gpu.managed())?.into_shared(),
            gpu,
        })
    }
}

/// Gives `VALUES`, by its own route.
type Scenario = fn(&World) -> Result<Vec<f32>>;

const SCENARIOS: &[Scenario] = &[
    |world| Buffer::from_slice(&world.gpu.new_stream()?, &VALUES)?.to_vec(),
    |world| {
        world
            .on_gpu
            .view()
            .reverse(0)?
            .to_device(&world.other)?
            .view()
            .reverse(0)?
            .to_vec()
    },
    |world| {
        Ok(world
            .pinned
            .to_device(&world.other)?
            .to_device(&world.gpu.pinned())?
            .host()?
            .to_vec())
    },
    |world| world.on_gpu.to_device(&Cuda::new(1)?)?.to_vec(),
    |world| {
        world.managed.advise(Advice::ReadMostly)?;
        world.managed.prefetch(world.gpu.id())?;
        Ok(world
            .managed
            .to_device(&world.other.managed())?
            .host()?
            .to_vec())
    },
    |world| {
        let mut y = Buffer::<f32, _>::zeros(&world.gpu, &[4])?;
        let kernel = world.other.compile(COPY)?.kernel("copy")?;
        // SAFETY: four threads, for four elements of each.
        unsafe { kernel.launch(1, 4).arg(&world.pinned).arg(&mut y).run() }?;
        y.to_vec()
    },
    |world| {
        world
            .gpu
            .load_ptx(".version 7.0\n.target sm_52\n.address_size 64\n")?;
        let start = world.gpu.record_event()?;
        world.gpu.record_event()?.elapsed_since(&start)?;
        Ok(Buffer::full(&world.gpu, &[1], VALUES)?.to_vec()?.concat())
    },
    |world| {
        let options = ExportOptions::new().stream(Stream::LEGACY_DEFAULT);
        let tensor = world.on_gpu.to_contiguous()?.into_dlpack_with(options)?;
        SharedBuffer::<f32, _>::from_dlpack(&world.other, tensor)?
            .to_contiguous()?
            .to_vec()
    },
    |world| {
        let tensor = world
            .managed
            .to_dlpack_with(ExportOptions::new().device(DeviceId::CPU))?;
        SharedBuffer::<f32, _>::from_dlpack(&Cpu::new(), tensor)?.to_vec()
    },
];

const COPY: &str = r#"extern "C" __global__ void copy(const float *x, float *y) { y[threadIdx.x] = x[threadIdx.x]; }"#;

fn fail_each_call(sim: &Sim) -> Result<()> {
    for (index, scenario) in SCENARIOS.iter().enumerate() {
        // This fills the caches, which are not leaks.
        assert_eq!(scenario(&World::new()?)?, VALUES);
        let live = sim.live(c"all");
        for status in [UNKNOWN, OUT_OF_MEMORY] {
            for nth in 1.. {
                let world = World::new()?;
                sim.fail_call(nth, status);
                let outcome = scenario(&world);
                let failed = sim.failed_call();
                sim.fail_call(0, 0);
                let Some(call) = failed else {
                    assert_eq!(outcome?, VALUES);
                    break;
                };
                let place = format!("{call} {status}, call {nth} of scenario {index}");
                match outcome {
                    Ok(values) => {
                        assert_eq!(values, VALUES, "{place}");
                        assert!(
                            MAY_GO_UNREPORTED.iter().any(|name| place.starts_with(name)),
                            "{place}"
                        );
                    }
                    Err(error) => assert!(
                        matches!(
                            error,
                            Error::Driver { .. }
                                | Error::OutOfMemory { .. }
                                | Error::Unavailable { .. }
                        ),
                        "{place}: {error}"
                    ),
                }
                assert_eq!(
                    [
                        world.on_gpu.to_vec()?,
                        world.pinned.to_vec()?,
                        world.managed.to_vec()?
                    ],
                    [VALUES; 3],
                    "{place}"
                );
                drop(world);
                assert_eq!(sim.live(c"all"), live, "a leak after {place}");
            }
        }
    }
    Ok(())
}

#[test]
fn any_failed_call_leaves_no_leak_and_no_damage() -> Result<()> {
    sim_with(&[]).map_or(Ok(()), fail_each_call)
}

#[test]
fn failed_calls_are_as_harmless_without_pools_or_concurrent_access() -> Result<()> {
    sim_with(&[
        ("CUDA_SIM_POOLS", "0"),
        ("CUDA_SIM_CONCURRENT_MANAGED", "0"),
    ])
    .map_or(Ok(()), fail_each_call)
}

#[test]
fn a_drop_with_work_in_flight_survives_any_failed_call() -> Result<()> {
    let Some(sim) = sim_with(&[]) else {
        return Ok(());
    };
    drop(World::new()?);
    let live = sim.live(c"all");
    for nth in 1.. {
        let world = World::new()?;
        let readers = (
            world.on_gpu.to_device(&world.other)?,
            world.pinned.to_device(&world.other)?,
        );
        drop(
            world
                .managed
                .to_dlpack_with(ExportOptions::new().stream(Stream::UNORDERED))?,
        );
        sim.fail_call(nth, UNKNOWN);
        drop(world);
        let failed = sim.failed_call();
        sim.fail_call(0, 0);
        assert_eq!([readers.0.to_vec()?, readers.1.to_vec()?], [VALUES; 2]);
        drop(readers);
        assert_eq!(sim.live(c"all"), live, "a leak after {failed:?}");
        if failed.is_none() {
            break;
        }
    }
    Ok(())
}

#[test]
fn a_gpu_that_failed_to_open_holds_nothing_and_opens_later() {
    let Some(sim) = sim_with(&[]) else { return };
    let refusals = (1..).take_while(|&nth| {
        assert_eq!((sim.live(c"context"), sim.live(c"all")), (0, 0));
        sim.fail_call(nth, UNKNOWN);
        Cuda::new(0).is_err()
    });
    assert!(refusals.count() > 10);
}
