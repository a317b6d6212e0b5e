//! Streams, events and host functions.

use super::device::context_handle;
use super::{Out, call, cleanup_call};
use crate::error::{Result, Status, require, valid};
use crate::model::clock::Clock;
use crate::model::stream::{Event, Role, Stream};
use crate::model::table::Handle;
use crate::model::{Driver, Origin};

const NON_BLOCKING: u32 = 1;
const HIGHEST_PRIORITY: i32 = -5;
const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;

fn create(driver: &mut Driver, flags: u32, priority: i32) -> Result<Handle> {
    valid(flags <= NON_BLOCKING)?;
    let priority = priority.clamp(HIGHEST_PRIORITY, 0);
    let stream = Stream::new(
        driver.current_context()?,
        Role::Created,
        flags == NON_BLOCKING,
        priority,
    );
    Ok(driver.schedule.streams.insert(stream))
}

fn inspect(driver: &mut Driver, stream: Handle) -> Result<&Stream> {
    let handle = driver.stream(stream)?;
    driver.schedule.streams.get(handle)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Status {
    call("cuStreamCreate", |driver| {
        stream.set_with(|| create(driver, flags, 0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, priority: i32) -> Status {
    call("cuStreamCreateWithPriority", |driver| {
        stream.set_with(|| create(driver, flags, priority))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) -> Status {
    call("cuCtxGetStreamPriorityRange", |driver| {
        driver.current_context()?;
        least.set_if_wanted(0)?;
        greatest.set_if_wanted(HIGHEST_PRIORITY)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    cleanup_call("cuStreamDestroy_v2", |driver| driver.destroy_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> Status {
    call("cuStreamGetCtx", |driver| {
        context.set(context_handle(
            inspect(driver, stream)?.origin.context.device,
        ))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetFlags(stream: Handle, flags: Out<u32>) -> Status {
    call("cuStreamGetFlags", |driver| {
        flags.set(inspect(driver, stream)?.non_blocking.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetPriority(stream: Handle, priority: Out<i32>) -> Status {
    call("cuStreamGetPriority", |driver| {
        priority.set(inspect(driver, stream)?.priority)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    cleanup_call("cuStreamSynchronize", |driver| {
        let stream = driver.stream(stream)?;
        driver.synchronize_stream(stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Status {
    call("cuStreamQuery", |driver| {
        let stream = driver.stream(stream)?;
        driver.query_stream(stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> Status {
    call("cuStreamWaitEvent", |driver| {
        valid(flags == 0)?;
        let stream = driver.stream(stream)?;
        driver.wait_for_event(stream, event)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchHostFunc(
    stream: Handle,
    function: Option<extern "C" fn(usize)>,
    data: usize,
) -> Status {
    call("cuLaunchHostFunc", |driver| {
        let function = function.ok_or(Status::INVALID_VALUE)?;
        let stream = driver.current_stream(stream)?;
        driver
            .enqueue(stream, &[], 0, move |driver, position| {
                // The function may tell other threads that the work before it is done.
                driver.schedule.seen_by_host.join(&position.after);
                driver.schedule.seen_by_host.add(position.stamp);
                function(data);
                Ok(())
            })
            .map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Status {
    call("cuEventCreate", |driver| {
        valid(flags & !(BLOCKING_SYNC | DISABLE_TIMING) == 0)?;
        let origin = Origin::new(driver.current_context()?);
        let timed = flags & DISABLE_TIMING == 0;
        event.set_with(|| {
            Ok(driver.events.insert(Event {
                origin,
                timed,
                work: Clock::default(),
                reached: None,
                polled: false,
                captured: None,
            }))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    cleanup_call("cuEventDestroy_v2", |driver| {
        let event = driver.events.remove(event)?;
        driver.check_alive(event.origin.context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    call("cuEventRecord", |driver| {
        let stream = driver.current_stream(stream)?;
        driver.record_event(event, stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Status {
    call("cuEventQuery", |driver| driver.query_event(event))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    cleanup_call("cuEventSynchronize", |driver| {
        let work = driver.uncaptured_event(event)?.work.clone();
        driver.wait(&work)
    })
}

fn elapsed_milliseconds(driver: &mut Driver, start: Handle, end: Handle) -> Result<f32> {
    let context = driver.event(start)?.origin.context;
    require(
        driver.event(end)?.origin.context == context,
        Status::INVALID_HANDLE,
    )?;
    let mut time = |handle| -> Result<_> {
        let event = driver.event(handle)?;
        let reached = event
            .reached
            .clone()
            .filter(|_| event.timed)
            .ok_or(Status::INVALID_HANDLE)?;
        driver.query_event(handle)?;
        Ok(*reached.get().ok_or(Status::NOT_READY)?)
    };
    let (start, end) = (time(start)?, time(end)?);
    // One of the two differences is zero.
    Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    call("cuEventElapsedTime", |driver| {
        milliseconds.set(elapsed_milliseconds(driver, start, end)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    call("cuEventElapsedTime_v2", |driver| {
        milliseconds.set(elapsed_milliseconds(driver, start, end)?)
    })
}
