//! One GPU thread, and what each operation does to it.

mod access;

use std::cmp::Ordering;

use super::block::Launch;
use super::float::{self, FloatOp, Mode};
use super::integer::with_carry;
use super::ir::{
    AtomicOp, Collective, Op, Operand, Program, Register, Special, Type, read_le, write_le,
};
use super::shared::{SharedMemory, WARP};
use crate::POISON;
use crate::error::{Result, Status};
use crate::model::kernel::KernelMemory;
use crate::model::memory::Access;

const MAX_CALL_DEPTH: usize = 256;
const FRAME_ALIGNMENT: usize = 256;
/// Nanoseconds that pass at each look at the clock, so that a kernel that spins on it is quick.
const CLOCK_STEP: u64 = 50_000;

/// Everything outside a thread that it can see.
pub struct Environment<'a, 'd> {
    pub program: &'a Program,
    pub launch: &'a Launch,
    /// Of the module's variables.
    pub addresses: Vec<u64>,
    pub parameters: Vec<u8>,
    pub memory: &'a mut KernelMemory<'d>,
    pub shared: SharedMemory,
    pub block: [u32; 3],
    pub longest_time: u64,
}

#[derive(Clone, Copy)]
pub struct Meeting {
    pub collective: Collective,
    /// `None` for the whole block.
    pub lanes: Option<u32>,
    pub operands: [u64; 3],
    pub line: u32,
    results: [Register; 2],
}

#[derive(Clone, Copy, Default)]
pub enum State {
    Ready,
    Waiting(Meeting),
    #[default]
    Ended,
}

#[derive(Clone, Copy, Default)]
struct Frame {
    function: usize,
    /// The index of the next instruction.
    next: usize,
    /// Where its locals start.
    base: usize,
}

#[derive(Default)]
pub struct Thread {
    /// Its place in the block, counted along x first.
    pub number: usize,
    pub state: State,
    index: [u32; 3],
    frame: Frame,
    registers: Vec<u64>,
    /// The frames and registers of the functions that it will return to.
    callers: Vec<(Frame, Vec<u64>)>,
    local: Vec<u8>,
    carry: bool,
    nanoseconds: u64,
}

impl Thread {
    pub fn start(&mut self, program: &Program, kernel: usize, number: usize, index: [u32; 3]) {
        (self.number, self.index, self.nanoseconds) = (number, index, 0);
        self.callers.clear();
        self.local.clear();
        self.enter(program, kernel);
    }

    fn enter(&mut self, program: &Program, function: usize) {
        let code = &program.functions[function];
        self.frame = Frame {
            function,
            next: 0,
            base: self.local.len().next_multiple_of(FRAME_ALIGNMENT),
        };
        self.local.resize(self.frame.base + code.frame_size, POISON);
        self.registers
            .resize(code.registers, u64::from_le_bytes([POISON; 8]));
        self.state = State::Ready;
    }

    pub fn lane(&self) -> usize {
        self.number % WARP
    }

    pub fn meeting(&self) -> Option<Meeting> {
        if let State::Waiting(meeting) = self.state {
            Some(meeting)
        } else {
            None
        }
    }

    pub fn resume(&mut self, values: [u64; 2]) {
        if let State::Waiting(meeting) = std::mem::replace(&mut self.state, State::Ready) {
            self.set(meeting.results[1], values[1]);
            self.set(meeting.results[0], values[0]);
        }
    }

    /// Runs until the thread ends or waits.
    pub fn run(&mut self, env: &mut Environment) -> Result {
        while let State::Ready = self.state {
            self.run_in_function(env).map_err(|error| {
                let line =
                    env.program.functions[self.frame.function].code[self.frame.next - 1].line;
                error.within(format_args!(
                    "block {:?}, thread {:?}, PTX line {line}",
                    env.block, self.index
                ))
            })?;
        }
        env.longest_time = env.longest_time.max(self.nanoseconds);
        Ok(())
    }

    #[inline(always)]
    fn get(&self, operand: &Operand, env: &Environment) -> u64 {
        if let Operand::Register(register) = *operand {
            self.registers[register as usize]
        } else if let Operand::Constant(value) = *operand {
            value
        } else {
            self.get_rare(operand, env)
        }
    }

    #[inline(never)]
    fn get_rare(&self, operand: &Operand, env: &Environment) -> u64 {
        match *operand {
            Operand::Register(_) | Operand::Constant(_) => self.get(operand, env),
            Operand::Not(predicate) => !self.registers[predicate as usize],
            Operand::Frame(offset) => (self.frame.base + offset) as u64,
            Operand::Variable(index) => env.addresses[index],
            Operand::Special(special) => match special {
                Special::Thread(axis) => self.index[usize::from(axis)].into(),
                Special::BlockSize(axis) => env.launch.block[usize::from(axis)].into(),
                Special::Block(axis) => env.block[usize::from(axis)].into(),
                Special::GridSize(axis) => env.launch.grid[usize::from(axis)].into(),
                Special::Lane => self.lane() as u64,
                Special::Warp => (self.number / WARP) as u64,
                Special::DynamicSharedSize => env.launch.dynamic_shared as u64,
                Special::Clock => self.nanoseconds,
            },
        }
    }

    #[inline(always)]
    fn get_three(&self, [a, b, c]: &[Operand; 3], env: &Environment) -> [u64; 3] {
        [self.get(a, env), self.get(b, env), self.get(c, env)]
    }

    #[inline(always)]
    fn set(&mut self, register: Register, value: u64) {
        self.registers[register as usize] = value;
    }

    /// Runs until the thread ends, waits, calls or returns.
    fn run_in_function(&mut self, env: &mut Environment) -> Result {
        let function = &env.program.functions[self.frame.function];
        loop {
            let instruction = &function.code[self.frame.next];
            self.frame.next += 1;
            if instruction.guard.is_some_and(|(predicate, wanted)| {
                (self.registers[predicate as usize] & 1 == 1) != wanted
            }) {
                continue;
            }
            match instruction.op {
                Op::Move { to, ref from } => {
                    if let Operand::Special(Special::Clock) = from {
                        self.nanoseconds += CLOCK_STEP;
                    }
                    self.set(to, self.get(from, env));
                }
                Op::Pack { part, to, ref from } => {
                    let parts = from
                        .iter()
                        .rev()
                        .map(|from| part.truncate(self.get(from, env)));
                    self.set(
                        to,
                        parts.fold(0u64, |whole, low| {
                            whole.unbounded_shl(part.bits.into()) | low
                        }),
                    );
                }
                Op::Unpack {
                    part,
                    ref to,
                    ref from,
                } => {
                    let whole = self.get(from, env);
                    for (index, &to) in to.iter().enumerate() {
                        self.set(to, whole >> (index * usize::from(part.bits)));
                    }
                }
                Op::Select { to, ref from } => {
                    let [yes, no, predicate] = self.get_three(from, env);
                    self.set(to, if predicate & 1 == 1 { yes } else { no });
                }
                Op::Integer {
                    op,
                    ty,
                    to,
                    ref from,
                } => {
                    let operand = |index: usize| self.get(&from[index], env);
                    self.set(
                        to,
                        op.apply(
                            ty,
                            self.get(&from[0], env),
                            self.get(&from[1], env),
                            operand,
                        ),
                    );
                }
                Op::Carry {
                    product,
                    subtract,
                    carry_in,
                    carry_out,
                    ty,
                    to,
                    ref from,
                } => {
                    let [a, b, c] = self.get_three(from, env);
                    let a = product.map_or(a, |product| product.binary(ty, a, b));
                    let (result, carry) = with_carry(ty, a, c, subtract, carry_in && self.carry);
                    self.set(to, result);
                    if carry_out {
                        self.carry = carry;
                    }
                }
                Op::Float {
                    op,
                    ty,
                    mode,
                    to,
                    ref from,
                } => self.set(to, op.apply(ty, mode, self.get_three(from, env))),
                Op::Convert {
                    target,
                    source,
                    mode,
                    to,
                    ref from,
                } => {
                    self.set(
                        to,
                        float::convert(target, source, mode, self.get(from, env)),
                    );
                }
                Op::Compare {
                    comparison,
                    ty,
                    flush,
                    combine,
                    truth,
                    to,
                    ref from,
                } => {
                    let [a, b, predicate] = self.get_three(from, env);
                    let holds = match order(ty, a, b, flush) {
                        Some(Ordering::Less) => comparison.less,
                        Some(Ordering::Equal) => comparison.equal,
                        Some(Ordering::Greater) => comparison.greater,
                        None => comparison.unordered,
                    };
                    for (to, holds) in [(to[0], u64::from(holds)), (to[1], u64::from(!holds))] {
                        self.set(
                            to,
                            (combine.map_or(holds, |op| op.binary(ty, holds, predicate)) & 1)
                                * truth,
                        );
                    }
                }
                Op::Load {
                    ty,
                    ref to,
                    ref address,
                } => {
                    let (size, mut values) = (ty.size(), [0; 4]);
                    let bytes = self.bytes(address, size * to.len(), Access::Read, env)?;
                    for (index, value) in values[..to.len()].iter_mut().enumerate() {
                        *value = ty.extend(read_le(&bytes[index * size..][..size]));
                    }
                    to.iter()
                        .zip(&values)
                        .for_each(|(&to, &value)| self.set(to, value));
                }
                Op::Store {
                    ty,
                    ref address,
                    ref from,
                } => {
                    let (size, mut values) = (ty.size(), [0; 4]);
                    values
                        .iter_mut()
                        .zip(from)
                        .for_each(|(value, from)| *value = self.get(from, env));
                    let bytes = self.bytes(address, size * from.len(), Access::Write, env)?;
                    for (index, &value) in values[..from.len()].iter().enumerate() {
                        write_le(&mut bytes[index * size..][..size], value);
                    }
                }
                Op::Atomic {
                    op,
                    ty,
                    to,
                    ref address,
                    ref from,
                } => {
                    let [b, c] = from.each_ref().map(|from| ty.truncate(self.get(from, env)));
                    let bytes = self.bytes(address, ty.size(), Access::Atomic, env)?;
                    let old = read_le(bytes);
                    write_le(bytes, update(op, ty, old, b, c));
                    self.set(to, old);
                }
                Op::SurfaceLoad {
                    ty,
                    boundary,
                    ref to,
                    ref surface,
                    ref at,
                } => {
                    let size = ty.size() * to.len();
                    let texel = self.texel(surface, at, size, boundary, Access::Read, env)?;
                    for (&to, channel) in to
                        .iter()
                        .zip(texel.as_deref().unwrap_or(&[0; 32]).chunks(ty.size()))
                    {
                        self.set(to, read_le(channel));
                    }
                }
                Op::SurfaceStore {
                    ty,
                    boundary,
                    ref surface,
                    ref at,
                    ref from,
                } => {
                    let values: Vec<_> = from.iter().map(|from| self.get(from, env)).collect();
                    let texel = self.texel(
                        surface,
                        at,
                        ty.size() * from.len(),
                        boundary,
                        Access::Write,
                        env,
                    )?;
                    texel
                        .unwrap_or_default()
                        .chunks_mut(ty.size())
                        .zip(values)
                        .for_each(|(channel, value)| write_le(channel, value));
                }
                Op::Sample {
                    floats,
                    ref to,
                    ref texture,
                    ref at,
                } => {
                    let channels = self.sample(texture, at, floats, env)?;
                    to.iter()
                        .zip(channels)
                        .for_each(|(&to, channel)| self.set(to, channel.into()));
                }
                Op::Meet {
                    collective,
                    ref lanes,
                    to,
                    ref from,
                } => {
                    let lanes = lanes.as_ref().map(|lanes| self.get(lanes, env) as u32);
                    let operands = self.get_three(from, env);
                    self.state = State::Waiting(Meeting {
                        collective,
                        lanes,
                        operands,
                        line: instruction.line,
                        results: to,
                    });
                    return Ok(());
                }
                Op::Branch { label } => self.frame.next = function.labels[label],
                Op::Call {
                    function,
                    ref arguments,
                    ..
                } => return self.call(env.program, function, arguments),
                Op::Return if !self.callers.is_empty() => {
                    self.return_to_caller(env.program);
                    return Ok(());
                }
                Op::Return | Op::Exit => {
                    self.state = State::Ended;
                    return Ok(());
                }
                Op::Trap => return Err(Status::LAUNCH_FAILED.into()),
                Op::Sleep { ref nanoseconds } => {
                    self.nanoseconds += Type::U32.truncate(self.get(nanoseconds, env))
                }
                Op::Fence => {}
            }
        }
    }

    fn call(&mut self, program: &Program, function: usize, arguments: &[usize]) -> Result {
        if self.callers.len() == MAX_CALL_DEPTH {
            return Err(Status::HARDWARE_STACK_ERROR.violation("calls are nested too deeply"));
        }
        let caller = self.frame;
        self.callers
            .push((caller, std::mem::take(&mut self.registers)));
        self.enter(program, function);
        for (parameter, argument) in program.functions[function].parameters.iter().zip(arguments) {
            let from = caller.base + argument;
            self.local.copy_within(
                from..from + parameter.len(),
                self.frame.base + parameter.start,
            );
        }
        Ok(())
    }

    fn return_to_caller(&mut self, program: &Program) {
        let callee = self.frame;
        (self.frame, self.registers) = self.callers.pop().expect("the thread is in a call");
        let caller = &program.functions[self.frame.function];
        if let Op::Call { results, .. } = &caller.code[self.frame.next - 1].op {
            for (result, to) in program.functions[callee.function]
                .results
                .iter()
                .zip(results)
            {
                self.local.copy_within(
                    callee.base + result.start..callee.base + result.end,
                    self.frame.base + to,
                );
            }
        }
        self.local.truncate(self.frame.base + caller.frame_size);
    }
}

#[inline]
fn order(ty: Type, a: u64, b: u64, flush: bool) -> Option<Ordering> {
    match ty.is_float() {
        true => float::read(ty, a, flush).partial_cmp(&float::read(ty, b, flush)),
        false => Some(ty.integer(a).cmp(&ty.integer(b))),
    }
}

fn update(op: AtomicOp, ty: Type, old: u64, b: u64, c: u64) -> u64 {
    match op {
        AtomicOp::Integer(op) => op.binary(ty, old, b),
        AtomicOp::FloatAdd => FloatOp::Add.apply(
            ty,
            Mode {
                flush: ty == Type::F32,
                ..Mode::default()
            },
            [old, b, 0],
        ),
        AtomicOp::Exchange => b,
        AtomicOp::CompareExchange if old == b => c,
        AtomicOp::CompareExchange => old,
        AtomicOp::Increment if old >= b => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > b => b,
        AtomicOp::Decrement => old - 1,
    }
}
