//! Runs a grid, one block at a time. Each thread runs until it ends or has to wait for others.

use std::time::Duration;

use super::ir::{Collective, Program};
use super::shared::{SharedMemory, WARP};
use super::thread::{Environment, Meeting, State, Thread};
use crate::error::{Result, Status};
use crate::model::kernel::KernelMemory;

pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: usize,
    pub parameters: Vec<u8>,
}

fn indices([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..z).flat_map(move |z| (0..y).flat_map(move |y| (0..x).map(move |x| [x, y, z])))
}

/// Returns the longest time that a thread pretended to take.
pub fn run(
    program: &Program,
    kernel: usize,
    mut addresses: Vec<u64>,
    launch: &Launch,
    memory: &mut KernelMemory,
) -> Result<Duration> {
    let shared_size = program.lay_out_shared(kernel, &mut addresses) + launch.dynamic_shared;
    let mut environment = Environment {
        program,
        launch,
        addresses,
        parameters: launch.parameters.clone(),
        memory,
        shared: SharedMemory::new(shared_size, launch.block.iter().product::<u32>() as usize),
        block: [0; 3],
        longest_time: 0,
    };
    // The threads that have not ended come first, in order. The rest are kept for their storage.
    let mut threads = Vec::<Thread>::new();
    for block in indices(launch.grid) {
        environment.block = block;
        environment.shared.start_block();
        let mut waiting = 0;
        for (number, index) in indices(launch.block).enumerate() {
            if waiting == threads.len() {
                threads.push(Thread::default());
            }
            let thread = &mut threads[waiting];
            thread.start(program, kernel, number, index);
            thread.run(&mut environment)?;
            waiting += usize::from(thread.meeting().is_some());
        }
        finish_block(&mut threads[..waiting], &mut environment)?;
    }
    Ok(Duration::from_nanos(environment.longest_time))
}

fn finish_block(threads: &mut [Thread], environment: &mut Environment) -> Result {
    while let Some(first) = threads.iter().find_map(Thread::meeting) {
        let mut progress = false;
        for warp in threads.chunk_by_mut(|a, b| a.number / WARP == b.number / WARP) {
            for leader in 0..warp.len() {
                progress |= meet_in_warp(warp, leader, &mut environment.shared);
            }
        }
        if !progress {
            let together = |other: Meeting| other.lanes.is_none() && other.line == first.line;
            if !threads.iter().filter_map(Thread::meeting).all(together) {
                return Err(Status::LAUNCH_FAILED.violation(format!(
                    "block {:?}: threads wait at different barriers, one at PTX line {}",
                    environment.block, first.line
                )));
            }
            environment.shared.block_barrier();
            meet(first.collective, threads, |thread| {
                thread.meeting().is_some()
            });
        }
        for thread in threads
            .iter_mut()
            .filter(|thread| matches!(thread.state, State::Ready))
        {
            thread.run(environment)?;
        }
    }
    Ok(())
}

/// Releases the lanes that `leader` waits for, if all that have not ended are there.
fn meet_in_warp(warp: &mut [Thread], leader: usize, shared: &mut SharedMemory) -> bool {
    let Some(Meeting {
        collective,
        lanes: Some(lanes),
        ..
    }) = warp[leader].meeting()
    else {
        return false;
    };
    let invited =
        |thread: &Thread| lanes >> thread.lane() & 1 == 1 && !matches!(thread.state, State::Ended);
    let arrived = |thread: &Thread| {
        thread
            .meeting()
            .is_some_and(|own| own.collective == collective && own.lanes == Some(lanes))
    };
    if !invited(&warp[leader]) || !warp.iter().filter(|thread| invited(thread)).all(arrived) {
        return false;
    }
    if collective == Collective::Barrier {
        let members: Vec<_> = warp
            .iter()
            .filter(|thread| invited(thread))
            .map(|thread| thread.number)
            .collect();
        shared.warp_barrier(&members);
    }
    meet(collective, warp, invited);
    true
}

/// Gives each member its result, and lets it go on.
fn meet(collective: Collective, threads: &mut [Thread], is_member: impl Fn(&Thread) -> bool) {
    // A shuffle from a lane that takes no part is undefined.
    let mut values = [u64::from_le_bytes([crate::POISON; 8]); WARP];
    let (mut members, mut votes, mut ballot, mut reduced) = (0, 0, 0, None);
    for thread in threads.iter().filter(|thread| is_member(thread)) {
        let value = thread.meeting().map_or(0, |meeting| meeting.operands[0]);
        values[thread.lane()] = value;
        members += 1;
        votes += value & 1;
        ballot |= (value & 1) << thread.lane();
        if let Collective::Reduce(op, ty) = collective {
            reduced = Some(reduced.map_or(value, |so_far| op.binary(ty, so_far, value)));
        }
    }
    for thread in threads.iter_mut().filter(|thread| is_member(thread)) {
        let Some(Meeting {
            operands: [own, selector, bounds],
            ..
        }) = thread.meeting()
        else {
            continue;
        };
        let source = shuffle_source(
            collective,
            thread.lane() as i64,
            selector as i64,
            bounds as i64,
        );
        let result = match collective {
            Collective::Count => votes,
            Collective::All => (votes == members).into(),
            Collective::Any => (votes > 0).into(),
            Collective::Uniform => (votes == 0 || votes == members).into(),
            Collective::Ballot => ballot,
            Collective::Reduce(..) => reduced.unwrap_or_default(),
            _ => source.map_or(own, |lane| values[lane]),
        };
        thread.resume([result, source.is_some().into()]);
    }
}

/// The lane that a shuffle reads, if it is in range.
fn shuffle_source(collective: Collective, lane: i64, selector: i64, bounds: i64) -> Option<usize> {
    let (selector, segment_mask) = (selector & 31, bounds >> 8 & 31);
    let first = lane & segment_mask;
    let limit = first | (bounds & 31 & !segment_mask);
    let source = match collective {
        Collective::ShuffleUp => {
            return (lane - selector >= limit).then_some((lane - selector) as usize);
        }
        Collective::ShuffleDown => lane + selector,
        Collective::ShuffleButterfly => lane ^ selector,
        Collective::ShuffleIndex => first | (selector & !segment_mask),
        _ => return None,
    };
    (source <= limit).then_some(source as usize)
}
