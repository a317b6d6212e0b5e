//! Allocations: where they are, what backs them, and which work has touched them.

use std::alloc::{self, Layout};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::ptr::NonNull;

use super::clock::{Clock, Position, Stamp};
use super::stream::Schedule;
use super::table::Handle;
use super::{Driver, Origin};
use crate::config::CONFIG;
use crate::error::{Error, Result, Status, require, valid};
use crate::{POISON, caller};

/// Device addresses lie above anything that the host maps, so a host access faults. There are
/// enough that none is used twice, so a dangling pointer never becomes valid again.
pub const DEVICE_ADDRESSES: Range<u64> = 1 << 49..1 << 53;
/// All that the driver promises. A gap this long also follows each allocation.
const ALIGNMENT: usize = 256;
/// How many past accesses to one allocation are compared with a new one.
const HISTORY: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Pooled(Handle),
    Pinned,
    /// The caller's own memory, pinned in place.
    Registered,
    Managed,
    /// The storage of an array.
    Array,
    /// A module's variable.
    Variable,
}

impl Kind {
    pub fn is_pinned(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered)
    }

    pub fn is_host_visible(self) -> bool {
        self.is_pinned() || self == Self::Managed
    }
}

/// Poisoned host memory.
struct Backing {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a `Backing` owns its bytes, as a `Box` would.
unsafe impl Send for Backing {}

impl Backing {
    fn new(size: usize) -> Result<Self> {
        let layout =
            Layout::from_size_align(size.max(1), ALIGNMENT).or(Err(Status::OUT_OF_MEMORY))?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(Status::OUT_OF_MEMORY)?;
        // SAFETY: these bytes were just allocated.
        unsafe { start.write_bytes(POISON, size) };
        Ok(Self { start, layout })
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this with the same layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Conflicts with reads and writes, but not with another atomic access.
    Atomic,
}

impl Access {
    pub fn conflicts_with(self, other: Self) -> bool {
        self != other || self == Self::Write
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Atomic => "atomic update",
        }
    }
}

struct PastAccess {
    by: Stamp,
    access: Access,
    range: Range<u64>,
}

pub struct Allocation {
    pub origin: Origin,
    pub kind: Kind,
    pub start: u64,
    pub size: usize,
    /// The flags that it was made with, or for managed memory last attached with.
    pub flags: u32,
    /// The work that makes a stream-ordered allocation usable.
    pub allocated_by: Option<Stamp>,
    /// A stream-ordered free is queued.
    pub freed: bool,
    pub read_mostly: bool,
    /// As `cuMemRangeGetAttribute` gives them: a device, -1 for the host, -2 for none.
    pub preferred_location: i32,
    pub last_prefetch_location: i32,
    /// Device memory gets its bytes when work first touches it.
    backing: Option<Backing>,
    /// Queued work that holds its address. A free runs this, to see what it would have touched.
    expected: Clock,
    history: VecDeque<PastAccess>,
}

impl Allocation {
    pub fn end(&self) -> u64 {
        self.start + self.size as u64
    }

    pub fn is_attached_to_host(&self) -> bool {
        const ATTACH_HOST: u32 = 2;
        self.kind == Kind::Managed && self.flags == ATTACH_HOST
    }

    /// Where the bytes are on the host.
    pub fn bytes(&mut self) -> Result<*mut u8> {
        if self.kind == Kind::Registered {
            return Ok(self.start as *mut u8);
        }
        let backing = match &mut self.backing {
            Some(backing) => backing,
            empty => empty.insert(Backing::new(self.size)?),
        };
        Ok(backing.start.as_ptr())
    }

    /// Checks that an access is ordered after each earlier one that it conflicts with.
    pub fn record(
        &mut self,
        range: Range<u64>,
        access: Access,
        by: &Position,
        schedule: &Schedule,
    ) -> Result {
        let ordered = |earlier| by.follows(earlier) || schedule.is_forgotten(earlier);
        let race = |other: &str, earlier: Stamp| {
            Status::LAUNCH_FAILED.violation(format!(
                "missing wait: a {} of {self} in stream {:#x} is not ordered after its {other} in stream {:#x}",
                access.noun(),
                by.stamp.stream,
                earlier.stream
            ))
        };
        if let Some(allocation) = self.allocated_by.filter(|&stamp| !ordered(stamp)) {
            return Err(race("allocation", allocation));
        }
        for past in &self.history {
            let overlaps = past.range.start < range.end && range.start < past.range.end;
            if overlaps && access.conflicts_with(past.access) && !ordered(past.by) {
                return Err(race(past.access.noun(), past.by));
            }
        }
        self.history.retain(|past| {
            let covered = range.start <= past.range.start && past.range.end <= range.end;
            !(covered && (access == Access::Write || access == past.access) && ordered(past.by))
        });
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(PastAccess {
            by: by.stamp,
            access,
            range,
        });
        Ok(())
    }

    fn check_unused(&self, finished: impl Fn(Stamp) -> bool) -> Result {
        let accesses = self
            .history
            .iter()
            .map(|past| (past.access.noun(), past.by));
        let allocation = self.allocated_by.map(|stamp| ("allocation", stamp));
        match accesses
            .chain(allocation)
            .find(|&(_, stamp)| !finished(stamp))
        {
            None => Ok(()),
            Some((what, stamp)) => Err(Status::ILLEGAL_ADDRESS.violation(format!(
                "freed while in use: nothing waited for the {what} of {self} in stream {:#x}",
                stamp.stream
            ))),
        }
    }
}

impl std::fmt::Display for Allocation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = match self.kind {
            Kind::Device | Kind::Pooled(_) => "device",
            Kind::Pinned | Kind::Registered => "pinned",
            Kind::Managed => "managed",
            Kind::Array => "array",
            Kind::Variable => "module",
        };
        write!(
            f,
            "the {} bytes of {kind} memory at {:#x}",
            self.size, self.start
        )
    }
}

#[derive(Default)]
pub struct Memory {
    allocations: BTreeMap<u64, Allocation>,
    device_addresses_used: u64,
    pinned_bytes: usize,
}

impl Memory {
    pub fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations
            .values()
            .filter(|allocation| !allocation.freed)
    }

    /// The allocation that holds `address`, even if a free is queued.
    pub fn find(&mut self, address: u64) -> Option<&mut Allocation> {
        let (_, allocation) = self.allocations.range_mut(..=address).next_back()?;
        (address < allocation.end()).then_some(allocation)
    }

    pub fn find_live(&mut self, address: u64) -> Option<&mut Allocation> {
        self.find(address).filter(|allocation| !allocation.freed)
    }

    /// The allocation that holds all `size` bytes at `address`.
    pub fn span(&mut self, address: u64, size: usize) -> Result<&mut Allocation> {
        let nearest = self
            .allocations
            .range_mut(..=address)
            .next_back()
            .map(|(_, found)| found);
        match nearest {
            Some(found) if address.saturating_add(size as u64) <= found.end() => Ok(found),
            Some(found) if address < found.end() + ALIGNMENT as u64 => Err(Status::ILLEGAL_ADDRESS
                .violation(format!(
                    "overrun: {size} bytes at offset {} of {found}",
                    address - found.start
                ))),
            _ => Err(not_allocated(address)),
        }
    }

    /// Like [`Self::span`], for the argument of a call.
    pub fn argument(&mut self, address: u64, size: usize) -> Result<&mut Allocation> {
        self.span(address, size)
            .and_then(|found| {
                if found.freed {
                    Err(not_allocated(address))
                } else {
                    Ok(found)
                }
            })
            .map_err(|error| Error {
                status: Status::INVALID_VALUE,
                ..error
            })
    }

    pub fn expect_use(&mut self, address: u64, by: Stamp, schedule: &Schedule) {
        if let Some(allocation) = self.find_live(address) {
            allocation
                .expected
                .retain(|stamp| !schedule.host_has_seen(stamp));
            allocation.expected.add(by);
        }
    }

    fn insert(
        &mut self,
        origin: Origin,
        kind: Kind,
        start: u64,
        size: usize,
        backing: Option<Backing>,
    ) -> &mut Allocation {
        self.allocations.entry(start).or_insert(Allocation {
            origin,
            kind,
            start,
            size,
            flags: 0,
            allocated_by: None,
            freed: false,
            read_mostly: false,
            preferred_location: -2,
            last_prefetch_location: -2,
            backing,
            expected: Clock::default(),
            history: VecDeque::new(),
        })
    }
}

fn not_allocated(address: u64) -> Error {
    Status::ILLEGAL_ADDRESS.violation(format!("{address:#x} is in no live allocation"))
}

impl Driver {
    pub fn allocate(&mut self, kind: Kind, size: usize) -> Result<&mut Allocation> {
        let mut origin = Origin::new(self.current_context()?);
        valid(size > 0)?;
        let device = origin.context.device;
        match kind {
            Kind::Pooled(pool) => {
                origin.context = self.primary_context(self.pools.get(pool)?.device)?;
                self.take_from_pool(pool, size)?;
            }
            Kind::Pinned => {
                require(
                    size <= CONFIG.pinned_memory - self.memory.pinned_bytes,
                    Status::OUT_OF_MEMORY,
                )?;
            }
            Kind::Managed if size > self.free_memory(device) + self.idle_pool_memory(device) => {
                return Err(Status::OUT_OF_MEMORY.violation(
                    "more managed memory than the device has free, which can hang a real one",
                ));
            }
            _ => self.make_room(device, size)?,
        }
        let backing = kind
            .is_host_visible()
            .then(|| Backing::new(size))
            .transpose()?;
        match kind {
            Kind::Pooled(_) => {}
            Kind::Pinned => self.memory.pinned_bytes += size,
            _ => self.devices[device].used += size,
        }
        let start = match &backing {
            Some(backing) => backing.start.as_ptr() as u64,
            None => {
                let start = DEVICE_ADDRESSES.start + self.memory.device_addresses_used;
                self.memory.device_addresses_used +=
                    (size.next_multiple_of(ALIGNMENT) + ALIGNMENT) as u64;
                start
            }
        };
        Ok(self.memory.insert(origin, kind, start, size, backing))
    }

    pub fn register(&mut self, start: u64, size: usize) -> Result<&mut Allocation> {
        let origin = Origin::new(self.current_context()?);
        let end = start
            .checked_add(size as u64)
            .ok_or(Status::INVALID_VALUE)?;
        valid(start != 0 && size > 0 && !DEVICE_ADDRESSES.contains(&start))?;
        let nearest = self.memory.allocations.range(..end).next_back();
        require(
            nearest.is_none_or(|(_, other)| other.end() <= start),
            Status::HOST_MEMORY_ALREADY_REGISTERED,
        )?;
        Ok(self
            .memory
            .insert(origin, Kind::Registered, start, size, None))
    }

    /// Takes an allocation off the books, and gives the queued work that may still use it.
    fn begin_free(&mut self, address: u64, allowed: impl Fn(Kind) -> bool) -> Result<Clock> {
        let allocation = self.memory.argument(address, 1)?;
        if allocation.start != address || !allowed(allocation.kind) {
            return Err(Status::INVALID_VALUE.violation(format!(
                "this call cannot free {address:#x}, in {allocation}"
            )));
        }
        allocation.freed = true;
        let Allocation {
            kind, size, origin, ..
        } = *allocation;
        let expected = std::mem::take(&mut allocation.expected);
        match kind {
            Kind::Pooled(pool) => self.return_to_pool(pool, size)?,
            Kind::Pinned => self.memory.pinned_bytes -= size,
            Kind::Registered => {}
            _ => self.devices[origin.context.device].used -= size,
        }
        // Pools belong to the device, and outlive its context.
        if !matches!(kind, Kind::Pooled(_)) {
            self.check_alive(origin.context)?;
        }
        Ok(expected)
    }

    fn finish_free(&mut self, address: u64, expected: &Clock, by: Option<&Position>) -> Result {
        self.run(expected);
        let allocation = self
            .memory
            .allocations
            .remove(&address)
            .ok_or_else(|| not_allocated(address))?;
        allocation.check_unused(|stamp| match by {
            Some(free) => free.follows(stamp) || self.schedule.is_forgotten(stamp),
            None => self.schedule.host_has_seen(stamp),
        })
    }

    /// The driver "may" synchronise here, so this counts as blocking but orders nothing.
    pub fn free(&mut self, address: u64, allowed: impl Fn(Kind) -> bool) -> Result {
        self.current_context()?;
        caller::count_host_block();
        let expected = self.begin_free(address, allowed)?;
        self.finish_free(address, &expected, None)
    }

    pub fn free_in_stream(&mut self, address: u64, stream: Handle) -> Result {
        let expected = self.begin_free(address, |kind| {
            matches!(kind, Kind::Device | Kind::Pooled(_))
        })?;
        self.enqueue(stream, &[], 0, move |driver, position| {
            driver
                .finish_free(address, &expected, Some(position))
                .map_err(|error| error.within("cuMemFreeAsync"))
        })
        .map(drop)
    }

    /// Checks and records an access by running work, and gives the bytes' place on the host.
    pub fn touch(
        &mut self,
        address: u64,
        size: usize,
        access: Access,
        by: &Position,
    ) -> Result<*mut u8> {
        let allocation = self.memory.span(address, size)?;
        allocation.record(address..address + size as u64, access, by, &self.schedule)?;
        Ok(allocation
            .bytes()?
            .wrapping_add((address - allocation.start) as usize))
    }
}
