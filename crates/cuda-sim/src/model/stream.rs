//! Streams and events. Work runs only when something waits for it, or when its queue is full.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::capture::Point;
use super::clock::{Clock, Position, Stamp};
use super::table::{Handle, Table};
use super::{Context, Driver, Origin};
use crate::caller::{self, Caller};
use crate::error::{Result, Status, require};

const LEGACY: Handle = 1;
const PER_THREAD: Handle = 2;
const MAX_QUEUED: usize = 1024;
const MAX_STAGED_BYTES: usize = 32 << 20;
/// How many streams that nobody holds may keep work that the host has not waited for.
const MAX_ABANDONED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Legacy,
    /// The default stream of the thread with this id, made on demand.
    PerThread(u64),
    Created,
    /// Destroyed by its user, with work still to finish.
    Destroyed,
}

type Action = Box<dyn FnOnce(&mut Driver, &Position) -> Result + Send>;

struct Work {
    position: Position,
    caller: Caller,
    staged_bytes: usize,
    uses_memory: bool,
    action: Action,
}

pub struct Stream {
    pub origin: Origin,
    pub role: Role,
    pub non_blocking: bool,
    pub priority: i32,
    queue: VecDeque<Work>,
    staged_bytes: usize,
    /// The tick of the newest work.
    last: u64,
    /// Work in other streams that anything queued from now on follows.
    after: Clock,
    /// The tick and status of the first failure that no wait has returned yet.
    failure: Option<(u64, Status)>,
    polled: bool,
}

impl Stream {
    pub fn new(context: Context, role: Role, non_blocking: bool, priority: i32) -> Self {
        Self {
            origin: Origin::new(context),
            role,
            non_blocking,
            priority,
            queue: VecDeque::new(),
            staged_bytes: 0,
            last: 0,
            after: Clock::default(),
            failure: None,
            polled: false,
        }
    }

    fn add_all_work_to(&self, clock: &mut Clock, handle: Handle) {
        clock.join(&self.after);
        if self.last > 0 {
            clock.add(Stamp {
                stream: handle,
                tick: self.last,
            });
        }
    }

    fn is_abandoned(&self) -> bool {
        matches!(self.role, Role::Destroyed | Role::PerThread(_))
    }
}

pub struct Event {
    pub origin: Origin,
    pub timed: bool,
    /// The work before the latest record.
    pub work: Clock,
    /// Set when the latest record is reached. `None` if there has been no record.
    pub reached: Option<Arc<OnceLock<Instant>>>,
    pub polled: bool,
    /// Set if the latest record was in a capturing stream.
    pub captured: Option<Point>,
}

#[derive(Default)]
pub struct Schedule {
    pub streams: Table<Stream>,
    /// Work that some host thread has waited for.
    pub seen_by_host: Clock,
    /// Time that kernels pretended to spend asleep.
    pub slept: Duration,
    tick: u64,
}

impl Schedule {
    /// A stream is forgotten only once the host has waited for all its work.
    pub fn is_forgotten(&self, stamp: Stamp) -> bool {
        self.streams.find(stamp.stream).is_none()
    }

    pub fn host_has_seen(&self, stamp: Stamp) -> bool {
        self.seen_by_host.covers(stamp) || self.is_forgotten(stamp)
    }

    /// How many copies, fills and kernels with memory arguments have yet to run.
    pub fn pending(&self) -> usize {
        let queued = self.streams.iter().flat_map(|(_, stream)| &stream.queue);
        queued.filter(|work| work.uses_memory).count()
    }

    fn all_work(&self, select: impl Fn(&Stream) -> bool) -> Clock {
        let mut clock = Clock::default();
        for (handle, stream) in self.streams.iter().filter(|(_, stream)| select(stream)) {
            stream.add_all_work_to(&mut clock, handle);
        }
        clock
    }

    /// What new work in a stream would follow. The legacy stream and the blocking streams of
    /// its context wait for each other.
    fn predecessors(&self, handle: Handle) -> Result<Clock> {
        let own = self.streams.get(handle)?;
        let mut clock = own.after.clone();
        if !own.non_blocking {
            for (other_handle, other) in self.streams.iter() {
                let linked = (own.role == Role::Legacy) != (other.role == Role::Legacy);
                if linked && !other.non_blocking && other.origin.context == own.origin.context {
                    other.add_all_work_to(&mut clock, other_handle);
                }
            }
        }
        clock.retain(|stamp| stamp.stream != handle && !self.host_has_seen(stamp));
        Ok(clock)
    }

    /// What a wait for a stream waits for.
    pub fn work_in(&self, handle: Handle) -> Result<Clock> {
        let stream = self.streams.get(handle)?;
        let mut clock = match stream.role {
            Role::Legacy => self.predecessors(handle)?,
            _ => Clock::default(),
        };
        stream.add_all_work_to(&mut clock, handle);
        Ok(clock)
    }

    fn forget_finished_streams(&mut self) {
        let seen = &self.seen_by_host;
        self.streams.retain(|handle, stream| {
            let finished = stream.last == 0
                || seen.covers(Stamp {
                    stream: handle,
                    tick: stream.last,
                });
            !(stream.is_abandoned() && finished)
        });
        self.seen_by_host
            .retain(|stamp| self.streams.find(stamp.stream).is_some());
    }
}

impl Driver {
    /// Turns a `CUstream` into the handle of a live stream.
    pub fn stream(&mut self, raw: Handle) -> Result<Handle> {
        let role = match raw {
            0 | LEGACY => Role::Legacy,
            PER_THREAD => Role::PerThread(caller::current().id),
            _ => {
                let stream = self.schedule.streams.get(raw)?;
                if stream.role != Role::Created {
                    return Err(Table::<Stream>::stale(raw));
                }
                return self.check_alive(stream.origin.context).map(|()| raw);
            }
        };
        let context = self.current_context()?;
        let wanted = |stream: &Stream| stream.role == role && stream.origin.context == context;
        if let Some((handle, _)) = self
            .schedule
            .streams
            .iter()
            .find(|(_, stream)| wanted(stream))
        {
            return Ok(handle);
        }
        self.limit_abandoned_streams();
        Ok(self
            .schedule
            .streams
            .insert(Stream::new(context, role, false, 0)))
    }

    /// Like [`Self::stream`], for a stream that is about to be given work.
    pub fn current_stream(&mut self, raw: Handle) -> Result<Handle> {
        let handle = self.stream(raw)?;
        self.check_current(self.schedule.streams.get(handle)?.origin.context, "stream")?;
        Ok(handle)
    }

    pub fn destroy_stream(&mut self, raw: Handle) -> Result {
        if raw <= PER_THREAD {
            return Err(Status::INVALID_HANDLE.violation("a default stream cannot be destroyed"));
        }
        let handle = self.stream(raw)?;
        self.schedule.streams.get_mut(handle)?.role = Role::Destroyed;
        self.limit_abandoned_streams();
        Ok(())
    }

    fn limit_abandoned_streams(&mut self) {
        self.schedule.forget_finished_streams();
        let streams = self.schedule.streams.iter();
        if streams.filter(|(_, stream)| stream.is_abandoned()).count() > MAX_ABANDONED {
            let work = self.schedule.all_work(Stream::is_abandoned);
            self.run(&work);
            self.schedule.seen_by_host.join(&work);
            self.schedule.forget_finished_streams();
        }
    }

    /// Queues work that uses the memory at the addresses in `uses`, and holds `staged_bytes`.
    pub fn enqueue(
        &mut self,
        handle: Handle,
        uses: &[u64],
        staged_bytes: usize,
        action: impl FnOnce(&mut Driver, &Position) -> Result + Send + 'static,
    ) -> Result<Stamp> {
        self.schedule.tick += 1;
        let stamp = Stamp {
            stream: handle,
            tick: self.schedule.tick,
        };
        if self.captures.take_work(handle) {
            return Ok(stamp);
        }
        let stream = self.schedule.streams.get_mut(handle)?;
        stream
            .after
            .join(&self.devices[stream.origin.context.device].after);
        stream.polled = false;
        for &address in uses {
            self.memory.expect_use(address, stamp, &self.schedule);
        }
        let after = self.schedule.predecessors(handle)?;
        let seen_by_host = self.schedule.seen_by_host.clone();
        let stream = self.schedule.streams.get_mut(handle)?;
        stream.after = after.clone();
        stream.last = stamp.tick;
        stream.staged_bytes += staged_bytes;
        stream.queue.push_back(Work {
            position: Position {
                stamp,
                after,
                seen_by_host,
            },
            caller: caller::current(),
            staged_bytes,
            uses_memory: !uses.is_empty(),
            action: Box::new(action),
        });
        while self.run_next(handle, |stream| {
            stream.queue.len() > MAX_QUEUED
                || (stream.queue.len() > 1 && stream.staged_bytes > MAX_STAGED_BYTES)
        }) {}
        Ok(stamp)
    }

    /// Runs a stream's oldest work if it is `due`, and says whether it did.
    fn run_next(&mut self, handle: Handle, due: impl Fn(&Stream) -> bool) -> bool {
        let stream = self
            .schedule
            .streams
            .find_mut(handle)
            .filter(|stream| due(stream));
        let Some(stream) = stream else { return false };
        let Some(work) = stream.queue.pop_front() else {
            return false;
        };
        stream.staged_bytes -= work.staged_bytes;
        self.run(&work.position.after);
        if let Err(error) = (work.action)(self, &work.position) {
            let status = self.report(error, work.caller);
            if let Some(stream) = self.schedule.streams.find_mut(handle) {
                stream
                    .failure
                    .get_or_insert((work.position.stamp.tick, status));
            }
        }
        true
    }

    /// Runs work without letting the host rely on its having run.
    pub fn run(&mut self, work: &Clock) {
        for last in work.stamps() {
            while self.run_next(last.stream, |stream| {
                stream
                    .queue
                    .front()
                    .is_some_and(|next| next.position.stamp.tick <= last.tick)
            }) {}
        }
    }

    /// Runs work, orders later calls after it, and returns a failure in it.
    fn observe(&mut self, work: &Clock) -> Result {
        self.run(work);
        self.schedule.seen_by_host.join(work);
        let failure = work.stamps().fold(None, |found, last| {
            let stream = self.schedule.streams.find_mut(last.stream);
            let failure =
                stream.and_then(|stream| stream.failure.take_if(|(tick, _)| *tick <= last.tick));
            found.or(failure)
        });
        self.schedule
            .seen_by_host
            .retain(|stamp| self.schedule.streams.find(stamp.stream).is_some());
        failure.map_or(Ok(()), |(_, status)| Err(status.into()))
    }

    /// Blocks the host until `work` is done.
    pub fn wait(&mut self, work: &Clock) -> Result {
        caller::count_host_block();
        self.pools
            .values_mut()
            .for_each(|pool| pool.trim(pool.release_threshold));
        self.observe(work)
    }

    pub fn synchronize_stream(&mut self, handle: Handle) -> Result {
        self.captures.check_stream(handle)?;
        self.wait(&self.schedule.work_in(handle)?)
    }

    pub fn synchronize_context(&mut self, context: Context) -> Result {
        self.wait(
            &self
                .schedule
                .all_work(|stream| stream.origin.context == context),
        )
    }

    /// Unfinished work is not ready at the first poll, and finishes at the second, so that
    /// callers meet both answers and a polling loop ends.
    fn poll(&mut self, work: &Clock, polled_before: bool) -> Result {
        if (polled_before && !self.is_held)
            || work
                .stamps()
                .all(|stamp| self.schedule.host_has_seen(stamp))
        {
            self.observe(work)
        } else {
            Err(Status::NOT_READY.into())
        }
    }

    pub fn query_stream(&mut self, handle: Handle) -> Result {
        self.captures.check_stream(handle)?;
        let polled = self.schedule.streams.get(handle)?.polled;
        let result = self.poll(&self.schedule.work_in(handle)?, polled);
        self.schedule.streams.get_mut(handle)?.polled = result.is_err();
        result
    }

    pub fn event(&mut self, handle: Handle) -> Result<&mut Event> {
        self.check_alive(self.events.get(handle)?.origin.context)?;
        self.events.get_mut(handle)
    }

    /// As [`Self::event`], for any use but a stream's wait.
    pub fn uncaptured_event(&mut self, handle: Handle) -> Result<&mut Event> {
        let captured = self.event(handle)?.captured.clone();
        self.captures.check_event(captured)?;
        self.event(handle)
    }

    pub fn query_event(&mut self, handle: Handle) -> Result {
        let event = self.uncaptured_event(handle)?;
        let (work, polled) = (
            event.work.clone(),
            std::mem::replace(&mut event.polled, true),
        );
        self.poll(&work, polled)
    }

    pub fn record_event(&mut self, event: Handle, stream: Handle) -> Result {
        self.check_current(self.events.get(event)?.origin.context, "event")?;
        let reached = Arc::new(OnceLock::new());
        let time = Arc::clone(&reached);
        self.enqueue(stream, &[], 0, move |driver, _| {
            time.get_or_init(|| Instant::now() + driver.schedule.slept);
            Ok(())
        })?;
        let event = self.events.get_mut(event)?;
        event.work = self.schedule.work_in(stream)?;
        event.reached = Some(reached);
        event.polled = false;
        event.captured = self.captures.point(stream);
        Ok(())
    }

    pub fn record_context(&mut self, event: Handle, context: Context) -> Result {
        self.captures.check_context(context)?;
        let work = self
            .schedule
            .all_work(|stream| stream.origin.context == context);
        let event = self.event(event)?;
        require(event.origin.context == context, Status::INVALID_HANDLE)?;
        (event.work, event.reached, event.polled, event.captured) = (work, None, false, None);
        Ok(())
    }

    pub fn make_context_wait(&mut self, context: Context, event: Handle) -> Result {
        self.captures.check_context(context)?;
        let work = self.uncaptured_event(event)?.work.clone();
        let after = &mut self.devices[context.device].after;
        after.join(&work);
        after.retain(|stamp| !self.schedule.host_has_seen(stamp));
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: Handle, event: Handle) -> Result {
        let Event { work, captured, .. } = self.event(event)?;
        let (work, captured) = (work.clone(), captured.clone());
        if self.captures.take_wait(stream, captured)? {
            return Ok(());
        }
        self.schedule.streams.get_mut(stream)?.after.join(&work);
        self.enqueue(stream, &[], 0, |_, _| Ok(())).map(drop)
    }
}
