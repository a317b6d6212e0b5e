//! Runs a simplified kernel, one thread at a time. With groups of one thread, a barrier has nothing to do.

use devbuf::compute::ir::{BinaryOp, CompareOp, Id, Op, Type, UnaryOp};
use devbuf::gpu::ir::{Formula, Kernel, Place, Space, Statement};

/// Where control goes after a statement.
#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Return,
}

/// A value of any type. An `F32` is held exactly, and a `Bool` is 0 or 1.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    fn from_bits(ty: Type, bits: u64) -> Self {
        let unused = 64 - 8 * ty.size();
        match ty {
            Type::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            Type::F64 => Self::Float(f64::from_bits(bits)),
            _ if ty.is_signed_integer() => {
                Self::Integer(((bits << unused) as i64 >> unused).into())
            }
            _ => Self::Integer((bits << unused >> unused).into()),
        }
    }

    /// Rounds or wraps it to a `ty`.
    fn to_bits(self, ty: Type) -> u64 {
        match (self, ty) {
            (Self::Float(x), Type::F32) => (x as f32).to_bits().into(),
            (Self::Float(x), Type::F64) => x.to_bits(),
            (Self::Float(x), _) => x as i128 as u64,
            (Self::Integer(n), Type::F32) => (n as f32).to_bits().into(),
            (Self::Integer(n), Type::F64) => (n as f64).to_bits(),
            (Self::Integer(n), _) => n as u64,
        }
    }
}

use Number::{Float, Integer};

struct Thread<'a> {
    kernel: &'a Kernel,
    arguments: &'a [u64],
    group: usize,
    /// The address of each array's element 0.
    arrays: Vec<*mut u8>,
    /// The bits of each value.
    values: Vec<u64>,
}

/// # Safety
/// As for `Launcher::dispatch`, with the address of each buffer's storage.
pub unsafe fn run(kernel: &Kernel, groups: usize, buffers: &[*mut u8], arguments: &[u64]) {
    let (mut buffers, mut own) = (buffers.iter(), Vec::new());
    let arrays = kernel.arrays.iter().map(|array| match array.space {
        Space::Device { start, .. } => {
            let buffer = buffers.next().expect("each such array has a buffer");
            buffer.wrapping_add(arguments[start] as usize)
        }
        Space::Group(len) | Space::Thread(len) => {
            own.push(vec![0u64; len]);
            own.last_mut().expect("just pushed").as_mut_ptr().cast()
        }
        other => unreachable!("`simplify` leaves no {other:?}"),
    });
    let (arrays, values) = (arrays.collect(), vec![0; kernel.values.len()]);
    let mut thread = Thread {
        kernel,
        arguments,
        group: 0,
        arrays,
        values,
    };
    for group in 0..groups {
        thread.group = group;
        thread.block(&kernel.body);
    }
}

impl Thread<'_> {
    fn bits(&self, id: Id) -> u64 {
        self.values[id.index()]
    }

    fn get(&self, id: Id) -> Number {
        Number::from_bits(self.kernel.type_of(id), self.bits(id))
    }

    fn integer(&self, id: Id) -> i128 {
        let Integer(n) = self.get(id) else {
            unreachable!("a kernel is well typed")
        };
        n
    }

    /// The element `lane` on from a place, and its size.
    fn element(&self, place: Place, lane: usize) -> (*mut u8, usize) {
        let size = self.kernel.arrays[place.array].element.size();
        let index = self.integer(place.index) as isize + lane as isize;
        (
            self.arrays[place.array].wrapping_offset(index * size as isize),
            size,
        )
    }

    fn load(&self, place: Place, lane: usize) -> u64 {
        let ((element, size), mut bytes) = (self.element(place, lane), [0; 8]);
        // SAFETY: the caller of `run` vouches for every index.
        unsafe { element.copy_to(bytes.as_mut_ptr(), size) };
        u64::from_le_bytes(bytes)
    }

    fn store(&self, place: Place, lane: usize, bits: u64) {
        let (element, size) = self.element(place, lane);
        // SAFETY: the caller of `run` vouches for every index.
        unsafe { element.copy_from(bits.to_le_bytes().as_ptr(), size) };
    }

    fn block(&mut self, statements: &[Statement]) -> Flow {
        let mut flows = statements.iter().map(|statement| self.statement(statement));
        flows.find(|flow| *flow != Flow::Next).unwrap_or(Flow::Next)
    }

    /// Repeats `body` while `goes_on` says so.
    fn repeat(&mut self, body: &[Statement], mut goes_on: impl FnMut(&mut Self) -> bool) -> Flow {
        while goes_on(self) {
            match self.block(body) {
                Flow::Next => {}
                Flow::Break => break,
                Flow::Return => return Flow::Return,
            }
        }
        Flow::Next
    }

    fn statement(&mut self, statement: &Statement) -> Flow {
        match *statement {
            Statement::Let(id, formula) => {
                self.values[id.index()] = self.formula(self.kernel.type_of(id), formula)
            }
            Statement::Load(ref ids, place) => {
                for (lane, id) in ids.iter().enumerate() {
                    self.values[id.index()] = self.load(place, lane);
                }
            }
            Statement::Store(place, ref ids) => {
                for (lane, &id) in ids.iter().enumerate() {
                    self.store(place, lane, self.bits(id));
                }
            }
            Statement::Atomic {
                previous,
                op,
                place,
                value,
                ..
            } => {
                self.values[previous.index()] = self.load(place, 0);
                let combined = binary(op, self.get(previous), self.get(value));
                self.store(place, 0, combined.to_bits(self.kernel.type_of(value)));
            }
            Statement::If {
                condition,
                ref then,
                ref otherwise,
                ..
            } => {
                return self.block(if self.integer(condition) == 1 {
                    then
                } else {
                    otherwise
                });
            }
            Statement::Loop(ref body) => return self.repeat(body, |_| true),
            Statement::For {
                counter,
                start,
                end,
                step,
                ref body,
                ..
            } => {
                let mut counts =
                    (self.integer(start)..self.integer(end)).step_by(self.integer(step) as usize);
                return self.repeat(body, |thread| {
                    (counts
                        .next()
                        .map(|count| thread.values[counter.index()] = count as u64))
                    .is_some()
                });
            }
            Statement::Break => return Flow::Break,
            Statement::Return => return Flow::Return,
            Statement::Barrier(_) => {}
            _ => unreachable!("`simplify` leaves no {statement:?}"),
        }
        Flow::Next
    }

    fn formula(&self, ty: Type, formula: Formula) -> u64 {
        match formula {
            Formula::Literal(bits) => bits,
            Formula::Argument(position) => self.arguments[self.integer(position) as usize],
            Formula::Thread => 0,
            Formula::Group => self.group as u64,
            Formula::Shuffle(a, _) | Formula::Scalar(Op::ToBits(_, a) | Op::FromBits(_, a)) => {
                self.bits(a)
            }
            Formula::Scalar(Op::Select(a, b, c)) => {
                self.bits(if self.integer(a) == 1 { b } else { c })
            }
            Formula::Scalar(Op::Unary(UnaryOp::Not, a)) if ty == Type::Bool => self.bits(a) ^ 1,
            Formula::Scalar(Op::Unary(op, a)) => unary(op, self.get(a)).to_bits(ty),
            Formula::Scalar(Op::Binary(op, a, b)) => {
                binary(op, self.get(a), self.get(b)).to_bits(ty)
            }
            Formula::Scalar(Op::Compare(op, a, b)) => compare(op, self.get(a), self.get(b)).into(),
            Formula::Scalar(Op::Cast(a)) => self.get(a).to_bits(ty),
            Formula::Scalar(Op::MulAdd(a, b, c)) => match [a, b, c].map(|id| self.get(id)) {
                [Float(a), Float(b), Float(c)] => Float(a.mul_add(b, c)).to_bits(ty),
                _ => unreachable!("a kernel is well typed"),
            },
            _ => unreachable!("`simplify` leaves no {formula:?}"),
        }
    }
}

fn unary(op: UnaryOp, a: Number) -> Number {
    match (op, a) {
        (UnaryOp::Neg, Float(x)) => Float(-x),
        (UnaryOp::Floor, Float(x)) => Float(x.floor()),
        (UnaryOp::Ceil, Float(x)) => Float(x.ceil()),
        (UnaryOp::Trunc, Float(x)) => Float(x.trunc()),
        (UnaryOp::RoundTiesEven, Float(x)) => Float(x.round_ties_even()),
        (UnaryOp::Sqrt, Float(x)) => Float(x.sqrt()),
        (UnaryOp::Neg, Integer(n)) => Integer(-n),
        (UnaryOp::Not, Integer(n)) => Integer(!n),
        (UnaryOp::CountOnes, Integer(n)) => Integer(n.count_ones().into()),
        (UnaryOp::LeadingZeros, Integer(n)) => Integer((n as u32).leading_zeros().into()),
        _ => unreachable!("`simplify` leaves no {op:?}"),
    }
}

fn binary(op: BinaryOp, a: Number, b: Number) -> Number {
    let a_is_nan = a.partial_cmp(&a).is_none();
    match (op, a, b) {
        // Only atomics have these two.
        (BinaryOp::Min, ..) => {
            if a < b || a_is_nan {
                a
            } else {
                b
            }
        }
        (BinaryOp::Max, ..) => {
            if a > b || a_is_nan {
                a
            } else {
                b
            }
        }
        (BinaryOp::Add, Float(x), Float(y)) => Float(x + y),
        (BinaryOp::Sub, Float(x), Float(y)) => Float(x - y),
        (BinaryOp::Mul, Float(x), Float(y)) => Float(x * y),
        (BinaryOp::Div, Float(x), Float(y)) => Float(x / y),
        (BinaryOp::Add, Integer(m), Integer(n)) => Integer(m + n),
        (BinaryOp::Sub, Integer(m), Integer(n)) => Integer(m - n),
        (BinaryOp::Mul, Integer(m), Integer(n)) => Integer(m.wrapping_mul(n)),
        (BinaryOp::Div, Integer(m), Integer(n)) => Integer(m / n),
        (BinaryOp::And, Integer(m), Integer(n)) => Integer(m & n),
        (BinaryOp::Or, Integer(m), Integer(n)) => Integer(m | n),
        (BinaryOp::Xor, Integer(m), Integer(n)) => Integer(m ^ n),
        (BinaryOp::Shl, Integer(m), Integer(n)) => Integer(m << n),
        (BinaryOp::Shr, Integer(m), Integer(n)) => Integer(m >> n),
        _ => unreachable!("`simplify` leaves no {op:?}"),
    }
}

fn compare(op: CompareOp, a: Number, b: Number) -> bool {
    match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::Lt => a < b,
        CompareOp::Le => a <= b,
        CompareOp::Gt => a > b,
        CompareOp::Ge => a >= b,
        _ => unreachable!("`simplify` leaves no {op:?}"),
    }
}
