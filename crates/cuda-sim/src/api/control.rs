//! The functions through which a test steers and inspects the stand-in.

use super::{Out, Text};
use crate::caller;
use crate::error::Status;
use crate::model::capture::Mode;
use crate::model::memory::Kind;
use crate::model::stream::Role;
use crate::model::table::Handle;
use crate::model::{Driver, Origin};

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_fail_call(nth: u64, status: Status) {
    caller::with(|thread| {
        thread.calls_until_failure = nth;
        thread.planned_failure = status;
        thread.failed_call = None;
    });
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_failed_call(name: Out<u8>, capacity: usize) -> bool {
    let failed = caller::with(|thread| thread.failed_call);
    // The name is optional.
    _ = name.set_text(failed.unwrap_or_default(), capacity);
    failed.is_some()
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_calls(prefix: Text) -> u64 {
    let prefix = prefix.get().unwrap_or_default();
    let driver = Driver::lock();
    let matching = driver
        .call_indices
        .iter()
        .filter(|(name, _)| name.as_bytes().starts_with(prefix));
    caller::with(|thread| matching.map(|(_, &index)| thread.calls[index]).sum())
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_host_blocks() -> u64 {
    caller::with(|thread| thread.host_blocks)
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_live(kind: Text, this_thread_only: bool) -> u64 {
    let driver = Driver::lock();
    let this_thread = caller::current().id;
    let count = |threads: &mut dyn Iterator<Item = u64>| {
        threads
            .filter(|&thread| !this_thread_only || thread == this_thread)
            .count() as u64
    };
    let objects =
        |origins: &mut dyn Iterator<Item = Origin>| count(&mut origins.map(|origin| origin.thread));
    let memory = |wanted: fn(Kind) -> bool| {
        objects(
            &mut driver
                .memory
                .live()
                .filter(|live| wanted(live.kind))
                .map(|live| live.origin),
        )
    };
    let streams = driver
        .schedule
        .streams
        .iter()
        .filter(|(_, stream)| stream.role == Role::Created);
    let pools = driver.pools.iter().filter(|(_, pool)| !pool.destroyed);
    let counts = [
        (
            "device",
            memory(|kind| matches!(kind, Kind::Device | Kind::Pooled(_))),
        ),
        ("pinned", memory(Kind::is_pinned)),
        ("managed", memory(|kind| kind == Kind::Managed)),
        (
            "stream",
            objects(&mut streams.map(|(_, stream)| stream.origin)),
        ),
        (
            "event",
            objects(&mut driver.events.iter().map(|(_, event)| event.origin)),
        ),
        (
            "pool",
            count(&mut pools.filter_map(|(_, pool)| pool.creator)),
        ),
        (
            "module",
            objects(&mut driver.modules.iter().map(|(_, module)| module.origin)),
        ),
        (
            "array",
            objects(&mut driver.arrays.iter().map(|(_, array)| array.origin)),
        ),
        (
            "surface",
            objects(&mut driver.surfaces.iter().map(|(_, surface)| surface.origin)),
        ),
        (
            "texture",
            objects(&mut driver.textures.iter().map(|(_, texture)| texture.origin)),
        ),
    ];
    match kind.get().unwrap_or(b"all") {
        b"all" => counts.iter().map(|(_, count)| count).sum(),
        b"context" if !this_thread_only => driver.devices.iter().map(|device| device.retains).sum(),
        kind => match counts.iter().find(|(name, _)| name.as_bytes() == kind) {
            Some(&(_, count)) => count,
            None => panic!("cuda_sim_live cannot count \"{}\"", kind.escape_ascii()),
        },
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_attached_to_host(address: u64) -> bool {
    let mut driver = Driver::lock();
    let found = driver.memory.find_live(address);
    found.is_some_and(|found| found.is_attached_to_host())
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_pretend_capture(stream: Handle) {
    let mut driver = Driver::lock();
    driver.captures.abandon_all();
    if stream != 0 {
        let begun = driver.begin_capture(stream, Mode::Global);
        begun.expect("cuda_sim_pretend_capture takes a live stream");
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_pending() -> u64 {
    Driver::lock().schedule.pending() as u64
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_hold(is_held: bool) {
    Driver::lock().is_held = is_held;
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_tolerate_violations(tolerate: bool) {
    caller::with(|thread| thread.caller.tolerates_violations = tolerate);
}

#[unsafe(no_mangle)]
extern "C" fn cuda_sim_violations(latest: Out<u8>, capacity: usize) -> u64 {
    let driver = Driver::lock();
    let (count, message) = driver
        .violations
        .get(&caller::current().id)
        .cloned()
        .unwrap_or_default();
    // The message is optional.
    _ = latest.set_text(&message, capacity);
    count
}
