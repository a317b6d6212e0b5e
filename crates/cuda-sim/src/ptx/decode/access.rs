//! Decodes the instructions that reach outside a thread: to memory, images and other threads.

use super::{Argument, Decoder, ZERO};
use crate::model::image::Boundary;
use crate::ptx::ir::{Address, AtomicOp, Collective, Op, Operand, Register, SINK, Space, Type};
use crate::ptx::tokens::Parsed;

impl Decoder<'_> {
    pub(super) fn space(&mut self) -> Space {
        let parameter = if self.function.is_kernel {
            Space::Parameter
        } else {
            Space::Local
        };
        let spaces = [
            ("global", Space::Global),
            ("const", Space::Global),
            ("shared", Space::Shared),
            ("local", Space::Local),
            ("param", parameter),
        ];
        self.choose(&spaces).unwrap_or(Space::Generic)
    }

    pub(super) fn address(&mut self, index: usize) -> Parsed<Address> {
        // Caching and ordering mean nothing when one thread runs at a time.
        self.ignore(&[
            "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "volatile",
        ]);
        self.ignore(&[
            "relaxed", "acquire", "release", "acq_rel", "cta", "gpu", "sys",
        ]);
        let Argument::Bracket(base, offset) = self.argument(index)? else {
            return Err("expected an address".into());
        };
        let (base, Operand::Constant(offset)) = (base.value(Type::U32)?, offset.value(Type::U32)?)
        else {
            return Err("expected a constant offset".into());
        };
        let space = self.space();
        Ok(Address {
            space: if matches!(base, Operand::Frame(_)) {
                Space::Local
            } else {
                space
            },
            base,
            offset,
        })
    }

    pub(super) fn vector(&mut self, length: usize) -> Parsed {
        let declared = self.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        if declared == length {
            Ok(())
        } else {
            Err("bad vector length".into())
        }
    }

    pub(super) fn atomic(&mut self, to: Register, address: usize) -> Parsed<Op> {
        use AtomicOp::{CompareExchange, Decrement, Exchange, Increment};
        self.ignore(&["noftz"]);
        let ty = self.ty()?;
        let op = match ty.is_float() {
            true => self.choose(&[("add", AtomicOp::FloatAdd)]),
            false => self.reduction().map(AtomicOp::Integer),
        };
        let op = op.or_else(|| {
            self.choose(&[
                ("exch", Exchange),
                ("cas", CompareExchange),
                ("inc", Increment),
                ("dec", Decrement),
            ])
        });
        let op = op.ok_or("unknown operation")?;
        if !op.exists_for(ty) {
            return Err("no such atomic for this type".into());
        }
        Ok(Op::Atomic {
            op,
            ty,
            to,
            address: self.address(address)?,
            from: self.sources(address + 1, ty)?,
        })
    }

    pub(super) fn coordinates(
        &mut self,
        index: usize,
        ty: Type,
    ) -> Parsed<(Operand, Vec<Operand>)> {
        let rank = self
            .choose(&[("1d", 1), ("2d", 2), ("3d", 3)])
            .ok_or("unknown geometry")?;
        let Argument::Bracket(object, at) = self.argument(index)? else {
            return Err("expected coordinates".into());
        };
        Ok((
            object.value(ty)?,
            at.values(ty)?
                .get(..rank)
                .ok_or("too few coordinates")?
                .to_vec(),
        ))
    }

    pub(super) fn surface(&mut self, store: bool) -> Parsed<Op> {
        self.ignore(&["b"]);
        let ty = self.ty()?;
        let boundary = self.choose(&[
            ("trap", Boundary::Trap),
            ("clamp", Boundary::Clamp),
            ("zero", Boundary::Zero),
        ]);
        let boundary = boundary.ok_or("no boundary mode")?;
        let (surface, at) = self.coordinates(usize::from(!store), Type::U32)?;
        let data = self.argument(usize::from(store))?;
        self.vector(data.items().len())?;
        Ok(match store {
            true => Op::SurfaceStore {
                ty,
                boundary,
                surface,
                at,
                from: data.values(ty)?,
            },
            false => Op::SurfaceLoad {
                ty,
                boundary,
                to: data.registers()?,
                surface,
                at,
            },
        })
    }

    pub(super) fn barrier(&mut self) -> Parsed<Op> {
        self.ignore(&["cta", "aligned", "sync"]);
        if self.flag("red") {
            self.ty()?;
            let collective = self.choose(&[
                ("popc", Collective::Count),
                ("and", Collective::All),
                ("or", Collective::Any),
            ]);
            let [_, predicate] = self.sources(1, Type::U32)?;
            return Ok(Op::Meet {
                collective: collective.ok_or("unknown reduction")?,
                lanes: None,
                to: [self.target()?, SINK],
                from: [predicate, ZERO, ZERO],
            });
        }
        let [operand] = self.sources(0, Type::U32)?;
        Ok(Op::Meet {
            collective: Collective::Barrier,
            lanes: self.flag("warp").then_some(operand),
            to: [SINK; 2],
            from: [ZERO; 3],
        })
    }

    pub(super) fn warp_collective(&mut self, name: &str) -> Parsed<Op> {
        use Collective::*;
        self.ignore(&["sync"]);
        let ty = self.ty()?;
        let collective = match name {
            "shfl" => self.choose(&[
                ("up", ShuffleUp),
                ("down", ShuffleDown),
                ("bfly", ShuffleButterfly),
                ("idx", ShuffleIndex),
            ]),
            "vote" => self.choose(&[
                ("all", All),
                ("any", Any),
                ("uni", Uniform),
                ("ballot", Ballot),
            ]),
            _ => self.reduction().map(|op| Reduce(op, ty)),
        };
        let [a, b, c, d] = self.sources(1, Type::U32)?;
        Ok(Op::Meet {
            collective: collective.ok_or("unknown mode")?,
            lanes: Some(if name == "shfl" { d } else { b }),
            to: self.argument(0)?.register_pair()?,
            from: [a, b, c],
        })
    }
}
