//! Loops of import, kernel, export and release: no host block, bounded memory, no early reuse.

use std::time::{Duration, Instant};
use std::{array, thread};

use devbuf::cuda::Cuda;
use devbuf::dlpack::TensorBuilder;
use devbuf::prelude::*;

use crate::framework::Framework;
use crate::support::{Sim, sim_with};

const OLD_DRIVER: (&str, &str) = ("CUDA_SIM_DRIVER_VERSION", "12040");
const SMALL_CARD: (&str, &str) = ("CUDA_SIM_MEMORY_MIB", "1");
/// The quarantine of the small card has room for eight of these.
const LEN: usize = 8 << 10;

fn setting(settings: &[(&str, &str)]) -> Option<(&'static Sim, Cuda, Framework)> {
    Some((sim_with(settings)?, Cuda::new(0).unwrap(), Framework::new()))
}

#[test]
fn a_loop_over_a_frameworks_tensors_never_blocks_and_holds_little() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    let (x, other) = (framework.array(4), Framework::new());
    let results: [_; 100] = array::from_fn(|_| other.array(4));
    for (&result, round) in results.iter().zip(0..) {
        sim.never_blocks(|| {
            // Neither stream is told of our reads, nor we of the consumer's.
            framework.fill(x, round);
            let y = framework.import(x, &gpu)?.map(|x| x + 1)?;
            other.consume(y.into_dlpack_with(other.options())?, result);
            Ok::<_, Error>(())
        })?;
        assert!(sim.pending() > 0, "the work was not left queued");
        assert!(framework.lent() <= 3 && sim.live(c"device") <= 101 + 3 && sim.live(c"event") <= 6);
    }
    for (&result, round) in results.iter().zip(1..) {
        assert_eq!(other.read(result), [round; 4]);
    }
    gpu.synchronize()?;
    assert_eq!(
        (framework.lent(), sim.live(c"device"), sim.live(c"event")),
        (0, 101, 0)
    );
    Ok(())
}

#[test]
fn a_loop_over_our_own_tensors_never_blocks_even_on_an_old_driver() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[OLD_DRIVER]) else {
        return Ok(());
    };
    sim.hold();
    let mut x = Buffer::<u8, _>::zeros(&gpu, &[4])?;
    for _ in 0..100 {
        x = sim.never_blocks(|| {
            let tensor = x.into_dlpack_with(framework.options())?;
            SharedBuffer::<u8, _>::from_dlpack(&gpu, tensor)?.to_contiguous()
        })?;
        assert_eq!(sim.live(c"device"), 1);
    }
    assert_eq!(x.to_vec()?, [0; 4]);
    Ok(())
}

#[test]
fn our_own_tensor_that_has_been_through_c_may_still_be_in_use_there() -> Result<()> {
    let Some((_, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    let result = framework.array(4);
    let raw = Buffer::full(&gpu, &[4], 1u8)?.into_dlpack()?.into_raw();
    // SAFETY: the pointer was just given up by a valid tensor, which outlives the second one.
    let (tensor, alias) = unsafe {
        let tensor = ManagedTensor::from_raw(raw)?;
        let alias = TensorBuilder::new(tensor.data(), gpu.id(), u8::DTYPE, &[4]).build(())?;
        (tensor, alias)
    };
    framework.consume(alias, result);
    let mut back = Buffer::<u8, _>::from_dlpack(&gpu, tensor)?;
    back.fill(2)?;
    assert_eq!(
        (back.to_vec()?, framework.read(result)),
        (vec![2; 4], vec![1; 4])
    );
    Ok(())
}

#[test]
fn so_may_one_that_has_only_shown_its_address() -> Result<()> {
    let Some((_, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    for address_of in [ManagedTensor::data, |tensor: &ManagedTensor| {
        tensor.as_dl_tensor().data
    }] {
        let (tensor, result) = (
            Buffer::full(&gpu, &[4], 1u8)?.into_dlpack()?,
            framework.array(4),
        );
        let alias = TensorBuilder::new(address_of(&tensor), gpu.id(), u8::DTYPE, &[4]);
        // SAFETY: the tensor outlives its alias.
        framework.consume(unsafe { alias.build(()) }?, result);
        let mut back = Buffer::<u8, _>::from_dlpack(&gpu, tensor)?;
        back.fill(2)?;
        assert_eq!(
            (back.to_vec()?, framework.read(result)),
            (vec![2; 4], vec![1; 4])
        );
    }
    Ok(())
}

/// Gives 64 results to a consumer, and says how often the host blocked.
fn release_exports(sim: &Sim, gpu: &Cuda, framework: &Framework) -> Result<u64> {
    sim.hold();
    let results: [_; 64] = array::from_fn(|_| framework.array(4));
    let before = sim.host_blocks();
    for (&result, round) in results.iter().zip(0u8..) {
        let y = Buffer::full(gpu, &[LEN], round)?;
        framework.consume(y.into_dlpack_with(framework.options())?, result);
        assert!(sim.live(c"device") <= 64 + 8);
    }
    let blocks = sim.host_blocks() - before;
    for (&result, round) in results.iter().zip(0..) {
        assert_eq!(framework.read(result), [round; 4]);
    }
    assert!(gpu.pool_cached_bytes()? >= LEN);
    gpu.clear_pool()?;
    assert_eq!((sim.live(c"device"), gpu.pool_cached_bytes()?), (64, 0));
    Ok(blocks)
}

#[test]
fn a_host_far_ahead_of_the_gpu_reuses_exported_blocks_in_order() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[SMALL_CARD]) else {
        return Ok(());
    };
    assert_eq!(release_exports(sim, &gpu, &framework)?, 0);
    Ok(())
}

#[test]
fn an_old_driver_waits_once_for_many_exported_blocks() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[SMALL_CARD, OLD_DRIVER]) else {
        return Ok(());
    };
    assert_eq!(release_exports(sim, &gpu, &framework)?, 64 / 9);
    Ok(())
}

#[test]
fn our_stream_does_not_wait_for_a_consumer_that_has_let_go() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    sim.hold();
    let y = Buffer::full(&gpu, &[4], 1u8)?;
    framework.consume(y.into_dlpack_with(framework.options())?, framework.array(4));
    assert_eq!(Buffer::full(&gpu, &[4], 2u8)?.to_vec()?, [2; 4]);
    assert_eq!((sim.pending(), sim.live(c"device")), (1, 2));
    Ok(())
}

#[test]
fn a_write_follows_a_consumer_without_the_host() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    let (shared, result) = (
        Buffer::full(&gpu, &[4], 1u8)?.into_shared(),
        framework.array(4),
    );
    framework.consume(shared.to_dlpack_with(framework.options())?, result);
    let mut again = shared.try_into_buffer()?;
    sim.never_blocks(|| again.fill(2))?;
    assert_eq!(
        (again.to_vec()?, framework.read(result)),
        (vec![2; 4], vec![1; 4])
    );
    Ok(())
}

/// Writes an import in place, reads it on another stream, and says whether the drop blocked.
fn write_in_place(sim: &Sim, gpu: &Cuda, framework: &Framework) -> Result<bool> {
    let (x, other) = (framework.array(4), Framework::new());
    framework.fill(x, 1);
    // SAFETY: the framework leaves the array alone until the buffer is dropped.
    let mut imported =
        unsafe { Buffer::<u8, _>::from_dlpack_unique(gpu, framework.lend(x, gpu)?) }?;
    imported.fill(2)?;
    let before = sim.host_blocks();
    drop(imported);
    let blocked = sim.host_blocks() > before;
    assert_eq!(framework.lent(), usize::from(!blocked));
    assert_eq!(other.read(x), [2; 4]);
    Ok(blocked)
}

#[test]
fn every_stream_sees_a_write_in_place_without_the_host() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    assert!(!write_in_place(sim, &gpu, &framework)?);
    Ok(())
}

#[test]
fn on_an_old_driver_the_host_waits_for_a_write_in_place() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[OLD_DRIVER]) else {
        return Ok(());
    };
    assert!(write_in_place(sim, &gpu, &framework)?);
    Ok(())
}

#[test]
fn an_import_that_was_passed_on_outlasts_that_consumers_work() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    let (x, result, other) = (framework.array(4), framework.array(4), Framework::new());
    framework.fill(x, 1);
    sim.never_blocks(|| {
        let tensor = framework.import(x, &gpu)?.to_dlpack_with(other.options())?;
        other.consume(tensor, result);
        Ok::<_, Error>(())
    })?;
    assert_eq!(framework.lent(), 1);
    framework.fill(x, 2);
    assert_eq!(
        (framework.read(x), other.read(result)),
        (vec![2; 4], vec![1; 4])
    );
    Ok(())
}

#[test]
fn a_deleter_runs_at_once_if_our_work_is_over() -> Result<()> {
    let Some((_, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    let x = framework.array(4);
    framework.fill(x, 1);
    assert_eq!(framework.import(x, &gpu)?.to_vec()?, [1; 4]);
    assert_eq!(framework.lent(), 0);
    Ok(())
}

#[test]
fn the_last_deleter_runs_after_our_work_with_no_further_call() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    sim.hold();
    let x = framework.array(4);
    let _copy = framework.import(x, &gpu)?.to_contiguous()?;
    thread::sleep(Duration::from_millis(800));
    assert_eq!(framework.lent(), 1);
    // The framework's stream follows our work.
    framework.read(x);
    let start = Instant::now();
    while framework.lent() > 0 {
        assert!(start.elapsed() < Duration::from_secs(30), "it never ran");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

#[test]
fn imports_hold_a_bounded_part_of_the_card_and_one_tensor_counts_once() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[SMALL_CARD]) else {
        return Ok(());
    };
    sim.hold();
    let arrays: [_; 40] = array::from_fn(|_| framework.array(LEN));
    let mut y = Buffer::<u8, _>::zeros(&gpu, &[LEN])?;
    let mut read = |array| y.copy_from(&framework.import(array, &gpu)?);
    sim.never_blocks(|| (0..100).try_for_each(|_| read(arrays[0])))?;
    assert_eq!(framework.lent(), 100);
    gpu.synchronize()?;
    for array in arrays {
        read(array)?;
        assert!((1..=16).contains(&framework.lent()) && sim.pending() > 0);
    }
    Ok(())
}

#[test]
fn memory_that_the_host_reads_is_still_waited_for() -> Result<()> {
    let Some((sim, gpu, _)) = setting(&[]) else {
        return Ok(());
    };
    let tensor = Buffer::full(&gpu.managed(), &[4], 1u8)?.into_dlpack()?;
    let builder = TensorBuilder::new(tensor.data(), gpu.id(), u8::DTYPE, &[4]);
    // SAFETY: `tensor` outlives the import, and is not used meanwhile.
    unsafe { Buffer::<u8, _>::from_dlpack_unique(&gpu, builder.build(())?) }?.fill(2)?;
    // SAFETY: it is four bytes of managed memory.
    let seen = unsafe { tensor.data().cast::<[u8; 4]>().read() };
    assert_eq!((seen, sim.pending()), ([2; 4], 0));
    Ok(())
}

#[test]
fn any_failed_call_in_a_release_keeps_the_order_and_leaks_nothing() -> Result<()> {
    let Some((sim, gpu, framework)) = setting(&[]) else {
        return Ok(());
    };
    let (x, result) = (framework.array(4), framework.array(4));
    for nth in 1.. {
        framework.fill(x, 1);
        let imported = framework.import(x, &gpu)?;
        let y = imported.to_contiguous()?.into_shared();
        framework.consume(y.to_dlpack_with(framework.options())?, result);
        // Something for the import's drop to wait for that the framework's stream does not follow.
        let late = imported.to_contiguous()?;
        sim.fail_call(nth, 999);
        drop((imported, y));
        let failed = sim.failed_call();
        sim.fail_call(0, 0);
        framework.fill(x, 2);
        assert_eq!(
            (framework.read(result), late.to_vec()?),
            (vec![1; 4], vec![1; 4])
        );
        drop(late);
        gpu.clear_pool()?;
        assert_eq!(
            (framework.lent(), sim.live(c"device"), sim.live(c"event")),
            (0, 2, 0),
            "{failed:?}"
        );
        if failed.is_none() {
            break;
        }
    }
    Ok(())
}
