//! A parsed module.

use std::collections::BTreeSet;
use std::ops::Range;

use super::float::{FloatOp, Mode};
use super::integer::IntegerOp;
use crate::model::image::Boundary;

#[derive(Default)]
pub struct Program {
    pub major_version: usize,
    pub functions: Vec<Function>,
    pub variables: Vec<Variable>,
}

impl Program {
    /// Gives each shared variable that a kernel can reach an offset, and returns the static size.
    pub fn lay_out_shared(&self, kernel: usize, addresses: &mut [u64]) -> usize {
        let (mut visited, mut pending) = (BTreeSet::new(), vec![kernel]);
        let mut used = BTreeSet::<usize>::new();
        while let Some(index) = pending.pop() {
            if visited.insert(index) {
                used.extend(&self.functions[index].variables);
                pending.extend(&self.functions[index].callees);
            }
        }
        let shared = used
            .into_iter()
            .filter(|&index| self.variables[index].shared);
        let (dynamic, fixed): (Vec<_>, Vec<_>) =
            shared.partition(|&index| self.variables[index].size == 0);
        let mut end = 0usize;
        for index in fixed.into_iter().chain(dynamic) {
            let variable = &self.variables[index];
            let start = end.next_multiple_of(variable.alignment);
            addresses[index] = start as u64;
            end = start + variable.size;
        }
        end
    }
}

/// A variable in global, constant or shared memory.
#[derive(Default)]
pub struct Variable {
    pub name: String,
    pub shared: bool,
    /// Zero for dynamic shared memory.
    pub size: usize,
    pub alignment: usize,
    pub initial: Vec<u8>,
    /// Offsets in `initial` to which another variable's address is added.
    pub pointers: Vec<(usize, usize)>,
}

impl Variable {
    pub fn initial_bytes(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.initial.clone();
        bytes.resize(self.size, 0);
        for &(offset, target) in &self.pointers {
            let field = &mut bytes[offset..offset + 8];
            write_le(field, read_le(field).wrapping_add(addresses[target]));
        }
        bytes
    }
}

#[inline]
pub fn read_le(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

#[inline]
pub fn write_le(bytes: &mut [u8], value: u64) {
    bytes
        .iter_mut()
        .zip(value.to_le_bytes())
        .for_each(|(byte, new)| *byte = new);
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    /// A kernel's are in its parameter block, and a device function's in its frame.
    pub parameters: Vec<Range<usize>>,
    pub results: Vec<Range<usize>>,
    pub max_threads: Option<u32>,
    pub required_block: Option<[u32; 3]>,
    pub registers: usize,
    pub frame_size: usize,
    /// Empty for a function that is only declared.
    pub code: Vec<Instruction>,
    /// The index in `code` of each label.
    pub labels: Vec<usize>,
    pub variables: BTreeSet<usize>,
    pub callees: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u8,
}

impl Type {
    pub const U32: Self = Self {
        class: Class::Unsigned,
        bits: 32,
    };
    pub const F32: Self = Self {
        class: Class::Float,
        bits: 32,
    };
    pub const F64: Self = Self {
        class: Class::Float,
        bits: 64,
    };

    pub fn named(name: &str) -> Option<Self> {
        let (class, bits) = match name {
            "pred" => (Class::Unsigned, 1),
            "bf16" => (Class::BrainFloat, 16),
            _ => match name.split_at_checked(1)? {
                ("b" | "u", bits @ ("8" | "16" | "32" | "64")) => {
                    (Class::Unsigned, bits.parse().ok()?)
                }
                ("s", bits @ ("8" | "16" | "32" | "64")) => (Class::Signed, bits.parse().ok()?),
                ("f", bits @ ("16" | "32" | "64")) => (Class::Float, bits.parse().ok()?),
                _ => return None,
            },
        };
        Some(Self { class, bits })
    }

    pub fn size(self) -> usize {
        usize::from(self.bits / 8)
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::BrainFloat)
    }

    /// The low bits of a register, zero-extended.
    #[inline]
    pub fn truncate(self, value: u64) -> u64 {
        value & u64::MAX >> (64 - self.bits)
    }

    /// The low bits of a register, sign-extended if the type is signed.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        if self.class == Class::Signed {
            ((value << spare) as i64 >> spare) as u64
        } else {
            self.truncate(value)
        }
    }

    #[inline]
    pub fn integer(self, value: u64) -> i128 {
        let value = self.extend(value);
        if self.class == Class::Signed {
            (value as i64).into()
        } else {
            value.into()
        }
    }

    pub fn saturate(self, value: i128) -> u64 {
        let magnitude = 1i128 << (self.bits - u8::from(self.class == Class::Signed));
        value.clamp(
            if self.class == Class::Signed {
                -magnitude
            } else {
                0
            },
            magnitude - 1,
        ) as u64
    }
}

pub type Register = u32;
/// Takes results that nothing wants.
pub const SINK: Register = 0;

#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Constant(u64),
    /// A negated predicate.
    Not(Register),
    /// The local address of an offset in the current frame.
    Frame(usize),
    Variable(usize),
    Special(Special),
}

#[derive(Clone, Copy)]
pub enum Special {
    Thread(u8),
    BlockSize(u8),
    Block(u8),
    GridSize(u8),
    Lane,
    Warp,
    DynamicSharedSize,
    Clock,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    /// A kernel's parameters.
    Parameter,
}

impl Space {
    pub const WINDOWED: [Self; 3] = [Self::Shared, Self::Local, Self::Parameter];

    /// Where the space starts among generic addresses.
    pub fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            Self::Shared => 1 << 54,
            Self::Local => 2 << 54,
            Self::Parameter => 3 << 54,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Address {
    pub space: Space,
    pub base: Operand,
    pub offset: u64,
}

/// The outcomes of a comparison that make it true.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

#[derive(Clone, Copy)]
pub enum AtomicOp {
    Integer(IntegerOp),
    FloatAdd,
    Exchange,
    CompareExchange,
    Increment,
    Decrement,
}

impl AtomicOp {
    pub fn exists_for(self, ty: Type) -> bool {
        let (is_unsigned, is_word) = (ty.class == Class::Unsigned, ty.bits >= 32);
        match self {
            Self::FloatAdd => true,
            Self::Integer(IntegerOp::Min | IntegerOp::Max) => is_word,
            Self::Integer(IntegerOp::Add) => ty.bits == 32 || is_unsigned && is_word,
            Self::Integer(_) | Self::Exchange => is_unsigned && is_word,
            Self::CompareExchange => is_unsigned && ty.bits >= 16,
            Self::Increment | Self::Decrement => ty == Type::U32,
        }
    }
}

/// What threads that wait for each other compute together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collective {
    Barrier,
    Count,
    All,
    Any,
    Uniform,
    Ballot,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    Reduce(IntegerOp, Type),
}

pub struct Instruction {
    /// A predicate, and the value at which the instruction runs.
    pub guard: Option<(Register, bool)>,
    pub line: u32,
    pub op: Op,
}

#[repr(u8)]
pub enum Op {
    Move {
        to: Register,
        from: Operand,
    },
    Pack {
        part: Type,
        to: Register,
        from: Vec<Operand>,
    },
    Unpack {
        part: Type,
        to: Vec<Register>,
        from: Operand,
    },
    Select {
        to: Register,
        from: [Operand; 3],
    },
    Integer {
        op: IntegerOp,
        ty: Type,
        to: Register,
        from: [Operand; 4],
    },
    /// Adds `from[2]` to `product` of the others, or to `from[0]`; or subtracts it.
    Carry {
        product: Option<IntegerOp>,
        subtract: bool,
        carry_in: bool,
        carry_out: bool,
        ty: Type,
        to: Register,
        from: [Operand; 3],
    },
    Float {
        op: FloatOp,
        ty: Type,
        mode: Mode,
        to: Register,
        from: [Operand; 3],
    },
    Convert {
        target: Type,
        source: Type,
        mode: Mode,
        to: Register,
        from: Operand,
    },
    /// Sets `to[0]` to `truth` or zero, and `to[1]` to the opposite.
    Compare {
        comparison: Comparison,
        ty: Type,
        flush: bool,
        combine: Option<IntegerOp>,
        truth: u64,
        to: [Register; 2],
        from: [Operand; 3],
    },
    Load {
        ty: Type,
        to: Vec<Register>,
        address: Address,
    },
    Store {
        ty: Type,
        address: Address,
        from: Vec<Operand>,
    },
    Atomic {
        op: AtomicOp,
        ty: Type,
        to: Register,
        address: Address,
        from: [Operand; 2],
    },
    SurfaceLoad {
        ty: Type,
        boundary: Boundary,
        to: Vec<Register>,
        surface: Operand,
        at: Vec<Operand>,
    },
    SurfaceStore {
        ty: Type,
        boundary: Boundary,
        surface: Operand,
        at: Vec<Operand>,
        from: Vec<Operand>,
    },
    Sample {
        floats: bool,
        to: Vec<Register>,
        texture: Operand,
        at: Vec<Operand>,
    },
    /// Waits for the block, or for the lanes of the warp in `lanes`.
    Meet {
        collective: Collective,
        lanes: Option<Operand>,
        to: [Register; 2],
        from: [Operand; 3],
    },
    Branch {
        label: usize,
    },
    /// `arguments` and `results` lie in the caller's frame.
    Call {
        function: usize,
        arguments: Vec<usize>,
        results: Vec<usize>,
    },
    Return,
    Exit,
    Trap,
    Sleep {
        nanoseconds: Operand,
    },
    /// Threads run one at a time, so a fence has nothing to order.
    Fence,
}
