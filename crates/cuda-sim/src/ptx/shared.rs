//! A block's shared memory, and the check for races on it.

use crate::POISON;
use crate::error::{Result, Status};
use crate::model::memory::Access;

pub const WARP: usize = 32;

#[derive(Clone, Copy, Default)]
struct Visit {
    thread: usize,
    /// The number of barriers before it. Zero for no visit.
    time: u64,
}

/// What each thread may assume about the others.
struct Barriers {
    now: u64,
    /// The time of the latest barrier of the block.
    block: u64,
    /// For each thread, the time of its latest barrier with each lane of its warp.
    lanes: Vec<[u64; WARP]>,
}

impl Barriers {
    fn orders(&self, visit: Visit, thread: usize) -> bool {
        visit.time < self.block
            || visit.thread == thread
            || (visit.thread / WARP == thread / WARP
                && visit.time < self.lanes[thread][visit.thread % WARP])
    }
}

pub struct SharedMemory {
    bytes: Vec<u8>,
    /// For each byte and kind of access, the latest visit and an earlier one that is not ordered
    /// before it.
    visits: Vec<[[Visit; 2]; 3]>,
    barriers: Barriers,
}

impl SharedMemory {
    pub fn new(size: usize, threads: usize) -> Self {
        let lanes = vec![[0; WARP]; if size == 0 { 0 } else { threads }];
        Self {
            bytes: vec![POISON; size],
            visits: vec![Default::default(); size],
            barriers: Barriers {
                now: 1,
                block: 1,
                lanes,
            },
        }
    }

    pub fn start_block(&mut self) {
        self.bytes.fill(POISON);
        self.block_barrier();
    }

    pub fn block_barrier(&mut self) {
        self.barriers.now += 1;
        self.barriers.block = self.barriers.now;
    }

    pub fn warp_barrier(&mut self, threads: &[usize]) {
        self.barriers.now += 1;
        for &thread in threads {
            if let Some(lanes) = self.barriers.lanes.get_mut(thread) {
                threads
                    .iter()
                    .for_each(|other| lanes[other % WARP] = self.barriers.now);
            }
        }
    }

    pub fn bytes(
        &mut self,
        offset: usize,
        size: usize,
        access: Access,
        thread: usize,
    ) -> Result<&mut [u8]> {
        let total = self.bytes.len();
        let visits = self.visits.get_mut(offset..offset + size).ok_or_else(|| {
            Status::ILLEGAL_ADDRESS.violation(format!(
                "overrun: {size} bytes at offset {offset} of {total} bytes of shared memory"
            ))
        })?;
        for visits in visits {
            for past in [Access::Read, Access::Write, Access::Atomic]
                .into_iter()
                .filter(|&past| access.conflicts_with(past))
            {
                if let Some(rival) = visits[past as usize]
                    .iter()
                    .find(|&&visit| !self.barriers.orders(visit, thread))
                {
                    return Err(Status::LAUNCH_FAILED.violation(format!(
                        "shared-memory race: no barrier separates this {} at offset {offset} from a {} by thread {}",
                        access.noun(),
                        past.noun(),
                        rival.thread
                    )));
                }
            }
            let [latest, earlier] = &mut visits[access as usize];
            if !self.barriers.orders(*latest, thread) {
                *earlier = *latest;
            }
            *latest = Visit {
                thread,
                time: self.barriers.now,
            };
        }
        Ok(&mut self.bytes[offset..offset + size])
    }
}
