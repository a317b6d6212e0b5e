//! Turns an opcode and its arguments into operations. A modifier that nothing claims is an error.

mod access;

use super::float::{FloatOp, Mode, Rounding};
use super::integer::IntegerOp;
use super::ir::{Class, Comparison, Function, Op, Operand, Register, SINK, Type};
use super::tokens::{Literal, Parsed};

#[derive(Clone, Copy)]
pub enum Name {
    Value(Operand),
    Function(usize),
}

pub enum Argument {
    Name(Name),
    Literal(Literal),
    /// `{a, b}`, `(a, b)` or `a|b`.
    List(Vec<Argument>),
    /// `[base + offset]` or `[object, coordinates]`.
    Bracket(Box<Argument>, Box<Argument>),
}

const ZERO: Operand = Operand::Constant(0);

impl Argument {
    fn value(&self, ty: Type) -> Parsed<Operand> {
        match self {
            Self::Name(Name::Value(operand)) => Ok(*operand),
            Self::Literal(literal) => Ok(Operand::Constant(literal.bits(ty))),
            _ => Err("expected a value".into()),
        }
    }

    fn register(&self) -> Parsed<Register> {
        match self {
            Self::Name(Name::Value(Operand::Register(register))) => Ok(*register),
            _ => Err("expected a register".into()),
        }
    }

    fn items(&self) -> &[Self] {
        if let Self::List(items) = self {
            items
        } else {
            std::slice::from_ref(self)
        }
    }

    fn values(&self, ty: Type) -> Parsed<Vec<Operand>> {
        self.items().iter().map(|item| item.value(ty)).collect()
    }

    fn registers(&self) -> Parsed<Vec<Register>> {
        self.items().iter().map(Self::register).collect()
    }

    fn register_pair(&self) -> Parsed<[Register; 2]> {
        match self.registers()?[..] {
            [only] => Ok([only, SINK]),
            [first, second] => Ok([first, second]),
            _ => Err("expected one or two registers".into()),
        }
    }

    fn frame_offsets(&self) -> Parsed<Vec<usize>> {
        let offset = |operand| {
            if let Operand::Frame(offset) = operand {
                Ok(offset)
            } else {
                Err("expected a .param".into())
            }
        };
        self.values(Type::U32)?.into_iter().map(offset).collect()
    }
}

pub fn decode(opcode: &str, arguments: &[Argument], function: &mut Function) -> Parsed<Vec<Op>> {
    let mut parts = opcode.split('.');
    let name = parts.next().unwrap_or_default();
    let mut decoder = Decoder {
        modifiers: parts.collect(),
        arguments,
        function,
        before: Vec::new(),
    };
    let op = decoder.op(name)?;
    match decoder.modifiers.first() {
        Some(unclaimed) => Err(format!("unknown modifier .{unclaimed}")),
        None => Ok(decoder.before.into_iter().chain([op]).collect()),
    }
}

struct Decoder<'a> {
    modifiers: Vec<&'a str>,
    arguments: &'a [Argument],
    function: &'a mut Function,
    /// Operations that compute the operands of the main one.
    before: Vec<Op>,
}

impl<'a> Decoder<'a> {
    /// Claims the first modifier that means something to `meaning`.
    fn claim<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let index = self
            .modifiers
            .iter()
            .position(|modifier| meaning(modifier).is_some())?;
        meaning(self.modifiers.remove(index))
    }

    fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.claim(|modifier| {
            choices
                .iter()
                .find(|(name, _)| *name == modifier)
                .map(|&(_, value)| value)
        })
    }

    fn flag(&mut self, name: &str) -> bool {
        self.choose(&[(name, ())]).is_some()
    }

    fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|modifier| !names.contains(modifier));
    }

    fn ty(&mut self) -> Parsed<Type> {
        self.claim(Type::named)
            .ok_or_else(|| "no known type".into())
    }

    fn argument(&self, index: usize) -> Parsed<&'a Argument> {
        self.arguments
            .get(index)
            .ok_or_else(|| "too few operands".into())
    }

    fn target(&self) -> Parsed<Register> {
        self.argument(0)?.register()
    }

    /// The arguments from `first` on, padded with zeros.
    fn sources<const N: usize>(&self, first: usize, ty: Type) -> Parsed<[Operand; N]> {
        self.argument(first)?;
        let mut sources = [ZERO; N];
        for (index, argument) in self.arguments[first..].iter().enumerate() {
            *sources.get_mut(index).ok_or("too many operands")? = argument.value(ty)?;
        }
        Ok(sources)
    }

    fn op(&mut self, name: &str) -> Parsed<Op> {
        Ok(match name {
            "mov" => self.mov()?,
            "selp" => {
                let ty = self.ty()?;
                Op::Select {
                    to: self.target()?,
                    from: self.sources(1, ty)?,
                }
            }
            "cvt" => self.convert()?,
            "cvta" => {
                let (ty, window) = (self.ty()?, self.space().window());
                let op = if self.flag("to") {
                    IntegerOp::Sub
                } else {
                    IntegerOp::Add
                };
                Op::Integer {
                    op,
                    ty,
                    to: self.target()?,
                    from: [
                        self.argument(1)?.value(ty)?,
                        Operand::Constant(window),
                        ZERO,
                        ZERO,
                    ],
                }
            }
            "setp" | "set" => self.compare(name == "set")?,
            "ld" | "ldu" => {
                let (ty, to) = (self.ty()?, self.argument(0)?.registers()?);
                self.vector(to.len())?;
                Op::Load {
                    ty,
                    to,
                    address: self.address(1)?,
                }
            }
            "st" => {
                let ty = self.ty()?;
                let from = self.argument(1)?.values(ty)?;
                self.vector(from.len())?;
                Op::Store {
                    ty,
                    address: self.address(0)?,
                    from,
                }
            }
            "atom" => self.atomic(self.target()?, 1)?,
            "red" => self.atomic(SINK, 0)?,
            "suld" | "sust" => self.surface(name == "sust")?,
            "tex" => {
                let (floats, to) = (self.ty()?.is_float(), self.argument(0)?.registers()?);
                self.vector(to.len())?;
                let (texture, at) = self.coordinates(1, Type::F32)?;
                self.flag("f32")
                    .then_some(Op::Sample {
                        floats,
                        to,
                        texture,
                        at,
                    })
                    .ok_or("integer coordinates")?
            }
            "bar" | "barrier" => self.barrier()?,
            "shfl" | "vote" | "redux" => self.warp_collective(name)?,
            "call" => {
                self.ignore(&["uni"]);
                let at = usize::from(matches!(self.argument(0)?, Argument::List(_)));
                let Argument::Name(Name::Function(function)) = *self.argument(at)? else {
                    return Err("indirect calls".into());
                };
                let offsets =
                    |list: Option<&Argument>| list.map_or(Ok(Vec::new()), Argument::frame_offsets);
                Op::Call {
                    function,
                    arguments: offsets(self.arguments.get(at + 1))?,
                    results: offsets(self.arguments[..at].first())?,
                }
            }
            "ret" => Op::Return,
            "exit" => Op::Exit,
            "trap" => Op::Trap,
            "nanosleep" => {
                let ty = self.ty()?;
                Op::Sleep {
                    nanoseconds: self.argument(0)?.value(ty)?,
                }
            }
            "membar" | "fence" => {
                self.ignore(&["cta", "gl", "gpu", "sys", "sc", "acq_rel"]);
                Op::Fence
            }
            _ => match self.ty()? {
                ty if ty.is_float() => self.float(name, ty)?,
                ty => self.integer(name, ty)?,
            },
        })
    }

    fn mov(&mut self) -> Parsed<Op> {
        let ty = self.ty()?;
        let part = |count: usize| match count {
            1 | 2 | 4 if ty.size() >= count => Ok(Type {
                class: Class::Unsigned,
                bits: ty.bits / count as u8,
            }),
            _ => Err("bad vector length"),
        };
        Ok(match (self.argument(0)?, self.argument(1)?) {
            (to @ Argument::List(parts), from) => Op::Unpack {
                part: part(parts.len())?,
                to: to.registers()?,
                from: from.value(ty)?,
            },
            (to, from @ Argument::List(parts)) => {
                let part = part(parts.len())?;
                Op::Pack {
                    part,
                    to: to.register()?,
                    from: from.values(part)?,
                }
            }
            (to, from) => Op::Move {
                to: to.register()?,
                from: from.value(ty)?,
            },
        })
    }

    fn mode(&mut self) -> Mode {
        use Rounding::{Down, Nearest, TowardZero, Up};
        let integral = self.choose(&[
            ("rni", Nearest),
            ("rzi", TowardZero),
            ("rmi", Down),
            ("rpi", Up),
        ]);
        let rounding = self.choose(&[
            ("rn", Nearest),
            ("rz", TowardZero),
            ("rm", Down),
            ("rp", Up),
        ]);
        Mode {
            rounding: rounding.or(integral).unwrap_or_default(),
            integral: integral.is_some(),
            flush: self.flag("ftz"),
            saturate: self.flag("sat"),
        }
    }

    fn convert(&mut self) -> Parsed<Op> {
        let packed = self.claim(|modifier| modifier.strip_suffix("x2").and_then(Type::named));
        let target = packed.map_or_else(|| self.ty(), Ok)?;
        let (source, mode, to) = (self.ty()?, self.mode(), self.target()?);
        if packed.is_none() {
            return Ok(Op::Convert {
                target,
                source,
                mode,
                to,
                from: self.argument(1)?.value(source)?,
            });
        }
        let mut halves = Vec::new();
        for index in [2, 1] {
            let half = self.function.registers as Register;
            self.function.registers += 1;
            self.before.push(Op::Convert {
                target,
                source,
                mode,
                to: half,
                from: self.argument(index)?.value(source)?,
            });
            halves.push(Operand::Register(half));
        }
        Ok(Op::Pack {
            part: target,
            to,
            from: halves,
        })
    }

    fn logic(&mut self) -> Option<IntegerOp> {
        self.choose(&[
            ("and", IntegerOp::And),
            ("or", IntegerOp::Or),
            ("xor", IntegerOp::Xor),
        ])
    }

    fn reduction(&mut self) -> Option<IntegerOp> {
        self.logic().or_else(|| {
            self.choose(&[
                ("add", IntegerOp::Add),
                ("min", IntegerOp::Min),
                ("max", IntegerOp::Max),
            ])
        })
    }

    fn compare(&mut self, to_number: bool) -> Parsed<Op> {
        let truth = match to_number.then(|| self.ty()).transpose()? {
            None => 1,
            Some(ty) if ty.is_float() => super::float::encode(ty, 1.0, Rounding::Nearest),
            Some(_) => u64::MAX,
        };
        let comparison = self.claim(|modifier| {
            let (less, equal, greater) = match modifier.strip_suffix('u').unwrap_or(modifier) {
                "eq" => (false, true, false),
                "ne" => (true, false, true),
                "lt" | "lo" => (true, false, false),
                "le" | "ls" => (true, true, false),
                "gt" | "hi" => (false, false, true),
                "ge" | "hs" => (false, true, true),
                "num" => (true, true, true),
                "nan" => (false, false, false),
                _ => return None,
            };
            Some(Comparison {
                less,
                equal,
                greater,
                unordered: modifier == "nan" || modifier.ends_with('u'),
            })
        });
        let ty = self.ty()?;
        Ok(Op::Compare {
            comparison: comparison.ok_or("no comparison")?,
            ty,
            flush: self.flag("ftz"),
            combine: self.logic(),
            truth,
            to: self.argument(0)?.register_pair()?,
            from: self.sources(1, ty)?,
        })
    }

    fn float(&mut self, name: &str, ty: Type) -> Parsed<Op> {
        // An approximation may be exact.
        self.ignore(&["approx", "full"]);
        let op = match name {
            "testp" => self.choose(&[
                ("finite", FloatOp::IsFinite),
                ("infinite", FloatOp::IsInfinite),
                ("notanumber", FloatOp::IsNan),
            ]),
            "min" if self.flag("NaN") => Some(FloatOp::MinOrNan),
            "max" if self.flag("NaN") => Some(FloatOp::MaxOrNan),
            _ => FloatOp::named(name),
        };
        Ok(Op::Float {
            op: op.ok_or("unknown opcode")?,
            ty,
            mode: self.mode(),
            to: self.target()?,
            from: self.sources(1, ty)?,
        })
    }

    fn integer(&mut self, name: &str, ty: Type) -> Parsed<Op> {
        use IntegerOp::*;
        let (carry_in, carry_out) = (matches!(name, "addc" | "subc" | "madc"), self.flag("cc"));
        if carry_in || carry_out {
            let product = self.choose(&[("lo", MadLow), ("hi", MadHigh)]);
            let [a, b, c] = self.sources(1, ty)?;
            let from = if product.is_some() {
                [a, b, c]
            } else {
                [a, ZERO, b]
            };
            return Ok(Op::Carry {
                product,
                subtract: name.starts_with("sub"),
                carry_in,
                carry_out,
                ty,
                to: self.target()?,
                from,
            });
        }
        let op = match name {
            // The padding of the operands makes a multiplication add zero.
            "mul" | "mad" => self.choose(&[("lo", MadLow), ("hi", MadHigh), ("wide", MadWide)]),
            "add" if self.flag("sat") => Some(AddSaturating),
            "sub" if self.flag("sat") => Some(SubSaturating),
            "bfind" => Some(FindBit {
                as_shift: self.flag("shiftamt"),
            }),
            "shf" => {
                let left = self.choose(&[("l", true), ("r", false)]);
                let clamp = self.choose(&[("clamp", true), ("wrap", false)]);
                left.zip(clamp)
                    .map(|(left, clamp)| FunnelShift { left, clamp })
            }
            _ => IntegerOp::named(name),
        };
        Ok(Op::Integer {
            op: op.ok_or("unknown opcode")?,
            ty,
            to: self.target()?,
            from: self.sources(1, ty)?,
        })
    }
}
