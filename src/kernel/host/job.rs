//! Runs a kernel over host memory, on the CPU's engine.

use std::cell::Cell;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::atomics::{Copies, Shared};
use super::blocks;
use super::instances::{Instances, Slot};
use super::loops::Loops;
use crate::backends::cpu::Cpu;
use crate::backends::cpu::engine::Engine;
use crate::backends::cpu::engine::runs::{Direction, Run, Track, Usage};
use crate::device::Layout;
use crate::error::Result;
use crate::kernel::call::{outer_shape, outer_stride};
use crate::kernel::fault::Failure;
use crate::kernel::signature::{Kind, Signature};
use crate::layout::{PerAxis, per_axis_from};
use crate::simd::{Distance, Isa};

/// Guesses at the turns of a loop: the least, and the most that an array's length suggests.
const TURNS: (usize, usize) = (64, 4096);

const SHORT_RUN: usize = 16;

/// A checked call whose buffers are all in host memory, and whose atomics are contiguous.
pub(super) struct Job<'a> {
    pub(super) signature: &'static Signature,
    pub(super) loops: &'a Loops,
    pub(super) shape: &'a [usize],
    /// The number of instances: at least 1.
    pub(super) len: usize,
    /// For instance `[0, 0, …]`.
    pub(super) slots: SmallVec<[Slot<'a>; 8]>,
    /// Of each parameter that is divided, by slot.
    pub(super) layouts: SmallVec<[(usize, &'a Layout); 8]>,
}

/// What the threads of a job share.
struct Team<'a, 'b> {
    job: &'a Job<'b>,
    copies: Copies,
    failure: OnceLock<Failure>,
}

// SAFETY: the addresses are only data. The engine gives each thread its own instances, and `Copies`
// its own atomics.
unsafe impl Sync for Team<'_, '_> {}

impl Job<'_> {
    fn kind(&self, slot: usize) -> Kind {
        self.signature.parameters[slot].kind
    }

    /// Gives the first failure that it meets.
    ///
    /// # Safety
    /// The fields are as they are described, and the loops are the signature's. The memory is
    /// initialised and aligned, and what is written is exclusive to the caller.
    #[inline]
    pub(super) unsafe fn run(&mut self, cpu: &Cpu) -> Result<Option<Failure>> {
        let cost = self.cost();
        let engine = cpu.engine(cost);
        if !engine.is_small(self.len) || !self.make_one_run() {
            // SAFETY: the caller's promise.
            return unsafe { self.run_in_parts(engine, cost) };
        }
        let origin = &[0][..self.shape.len().min(1)];
        // SAFETY: the caller's promise, and these are all the instances.
        Ok(unsafe { self.run_one(engine.isa, &self.slots, self.len, origin, 0, false) })
    }

    /// Roughly how many simple operations an instance takes, with one for each byte of its elements.
    fn cost(&self) -> usize {
        let (mut row, mut turns, mut bytes) = (1, TURNS.0, 0);
        for (parameter, slot) in self.signature.parameters.iter().zip(&self.slots) {
            let len = slot.shape.iter().copied().max().unwrap_or(0);
            match parameter.kind {
                Kind::Row | Kind::RowMut => row = row.max(len),
                Kind::Array(_) => turns = turns.max(len.min(TURNS.1)),
                _ => {}
            }
            bytes += usize::from(parameter.kind.is_divided()) * parameter.format.ty.size();
        }
        let turns = if self.signature.has_loops {
            turns.max(row)
        } else {
            row
        };
        self.signature
            .cost
            .saturating_add(bytes)
            .saturating_mul(turns)
            .clamp(1, 1 << 24)
    }

    /// Sets the steps, if all the instances are one run and so need no plan.
    fn make_one_run(&mut self) -> bool {
        for &(slot, layout) in &self.layouts {
            let kind = self.signature.parameters[slot].kind;
            let own: usize = outer_shape(kind, layout).iter().product();
            self.slots[slot].step = match self.slots[slot].shape {
                _ if own == self.len && kind.is_element() && layout.is_contiguous() => 1,
                &[len] if own == self.len && layout.is_contiguous() => len as isize,
                [_] if own == 1 => 0,
                _ => return false,
            };
        }
        !self.signature.uses_position || self.shape.len() <= 1
    }

    /// # Safety
    /// The arguments make [valid](Instances) instances, once `f16` elements are widened.
    #[inline]
    unsafe fn run_one(
        &self,
        isa: Isa,
        slots: &[Slot<'_>],
        len: usize,
        position: &[usize],
        axis: usize,
        streams: bool,
    ) -> Option<Failure> {
        let is_dense = slots.iter().all(Slot::is_dense)
            && (self.signature.axes == 0 || self.signature.axes == axis + 1);
        let failure = &Cell::new(None);
        let instances = Instances {
            slots,
            len,
            position,
            axis,
            streams,
            failure,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.loops.staged {
                0 => self.loops.run(isa, &instances, is_dense, || {}),
                _ => blocks::run(self.loops, isa, &instances, is_dense),
            }
        }
        failure.get()
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_in_parts(&self, mut engine: Engine, cost: usize) -> Result<Option<Failure>> {
        let (shape, uses_position) = (self.shape, self.signature.uses_position);
        let team = &Team {
            job: self,
            copies: Copies::new(self.atomics()),
            failure: OnceLock::new(),
        };
        // Each further thread has to fill and join its copy of the atomics.
        if let Some(worthwhile) = self
            .len
            .saturating_mul(cost)
            .checked_div(8 * team.copies.bytes())
        {
            engine.threads = if engine.threads == 0 {
                worthwhile
            } else {
                worthwhile.min(engine.threads)
            }
            .max(1);
        }
        let (tracks, streams) = (self.tracks(), self.streams());
        let written = self
            .layouts
            .iter()
            .position(|&(slot, _)| self.kind(slot).is_written());
        let (isa, axis) = (engine.isa, axis_of_runs(shape));
        let direction = match uses_position && !shape.is_empty() {
            true => Direction::Along(axis),
            false => Direction::Following(written.unwrap_or(0)),
        };

        let start = || {
            let (job, mut lease) = (team.job, team.copies.lease()?);
            let (mut slots, mut position) = (job.slots.clone(), per_axis_from(shape.len(), |_| 0));
            Ok(Box::new(move |run: &Run<'_>| {
                if team.failure.get().is_some() {
                    return;
                }
                lease
                    .places()
                    .for_each(|(slot, first)| slots[slot].first = first);
                for (track, &(slot, _)) in job.layouts.iter().enumerate() {
                    (slots[slot].first, slots[slot].step) = (run.firsts[track], run.steps[track]);
                }
                if let Some(index) = run.firsts.get(job.layouts.len()) {
                    unravel(index.addr(), shape, &mut position);
                }
                // SAFETY: the engine's runs are dense, and only this thread has them and the lease.
                let failure =
                    unsafe { job.run_one(isa, &slots, run.len, &position, axis, streams) };
                if let Some(failure) = failure {
                    team.failure.get_or_init(|| failure);
                }
            }) as Box<dyn FnMut(&Run<'_>)>)
        };
        // SAFETY: the caller's promise. The threads have finished with the atomics before the join.
        unsafe {
            engine.for_each_run(shape, &tracks, direction, &start)?;
            team.copies.join();
        }
        Ok(team.failure.get().copied())
    }

    /// One for each of `layouts`, and then one whose address is the row-major index, if it is used.
    fn tracks(&self) -> SmallVec<[Track; 8]> {
        let rank = self.shape.len();
        let divided = self.layouts.iter().map(|&(slot, layout)| Track {
            first: self.slots[slot].first,
            size: layout.element_size(),
            strides: per_axis_from(rank, |axis| {
                outer_stride(self.kind(slot), layout, axis, rank)
            }),
            usage: match self.kind(slot) {
                Kind::Element => Usage::Read,
                Kind::ElementMut => Usage::Modify,
                _ => Usage::Locate,
            },
        });
        let index = self.signature.uses_position.then(|| Track {
            first: std::ptr::null_mut(),
            size: 1,
            strides: per_axis_from(rank, |axis| {
                self.shape[axis + 1..].iter().product::<usize>() as isize
            }),
            usage: Usage::Locate,
        });
        divided.chain(index).collect()
    }

    /// Whether the first `&mut T` is written where it lies, and is too large for the cache.
    fn streams(&self) -> bool {
        let first = self
            .layouts
            .iter()
            .find(|&&(slot, _)| self.kind(slot) == Kind::ElementMut);
        first.is_some_and(|&(slot, layout)| {
            self.loops.staged >> slot & 1 == 0
                && layout.is_contiguous()
                && Distance::of_output(layout.byte_len()).streams()
        })
    }

    fn atomics(&self) -> Vec<Shared> {
        let pairs = self
            .signature
            .parameters
            .iter()
            .zip(&self.slots)
            .enumerate();
        let shared = pairs.filter_map(|(slot, (parameter, own))| {
            match (parameter.kind, own.shape.iter().product()) {
                (Kind::Atomics(_, op), len @ 1..) => Some(Shared {
                    slot,
                    first: own.first,
                    len,
                    ty: parameter.format.ty,
                    op,
                }),
                _ => None,
            }
        });
        shared.collect()
    }
}

/// The last axis that is long enough to repay starting a run, or else the longest.
fn axis_of_runs(shape: &[usize]) -> usize {
    (0..shape.len())
        .max_by_key(|&axis| shape[axis].min(SHORT_RUN))
        .unwrap_or(0)
}

fn unravel(mut index: usize, shape: &[usize], position: &mut PerAxis<usize>) {
    for (coordinate, &len) in position.iter_mut().zip(shape).rev() {
        (*coordinate, index) = if index < len {
            (index, 0)
        } else {
            (index % len, index / len)
        };
    }
}
