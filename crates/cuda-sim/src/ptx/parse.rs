//! Reads a module's declarations, functions and operands.

use std::collections::HashMap;
use std::ops::Range;

use super::decode::{Argument, Name, decode};
use super::ir::{
    Function, Instruction, Op, Operand, Program, Register, SINK, Special, Type, Variable,
};
use super::tokens::{Literal, Parsed, Tokens};
use crate::config::MAX_THREADS_PER_BLOCK;

/// The newest architecture whose PTX the simulated devices accept.
const ARCHITECTURE: u32 = 80;
const MAX_PARAMETER_BYTES: usize = 32764;

pub fn parse(text: &str) -> Parsed<Program> {
    let mut parser = Parser {
        tokens: Tokens::new(text),
        program: Program::default(),
        scopes: vec![Scope::default()],
        function: Function::default(),
    };
    parser
        .module()
        .map_err(|message| format!("line {}: {message}", parser.tokens.line()))?;
    let functions = &parser.program.functions;
    let mut callees = functions
        .iter()
        .flat_map(|function| &function.callees)
        .map(|&index| &functions[index]);
    match callees.find(|callee| callee.code.is_empty()) {
        Some(missing) => Err(format!("`{}` is called but not defined", missing.name)),
        None => Ok(parser.program),
    }
}

#[derive(Default)]
struct Scope<'a> {
    names: HashMap<String, Name>,
    labels: HashMap<&'a str, usize>,
    /// Branches whose label has not been found yet, with their index in `Function::labels`.
    branches: Vec<(&'a str, usize)>,
}

struct Declaration<'a> {
    name: &'a str,
    ty: Type,
    size: usize,
    alignment: usize,
}

impl Declaration<'_> {
    fn place_after(&self, end: &mut usize) -> Range<usize> {
        let start = end.next_multiple_of(self.alignment);
        *end = start + self.size;
        start..*end
    }
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    program: Program,
    scopes: Vec<Scope<'a>>,
    /// The function being read.
    function: Function,
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Parsed {
        while !self.tokens.peek().is_empty() {
            match self.tokens.take()? {
                ".version" => {
                    let major = self
                        .tokens
                        .take()?
                        .split('.')
                        .next()
                        .and_then(|major| major.parse().ok());
                    self.program.major_version = major.ok_or("bad version")?;
                }
                ".target" => {
                    let target = self.tokens.take()?;
                    let number = target
                        .strip_prefix("sm_")
                        .and_then(|number| number.parse::<u32>().ok());
                    if number.is_none_or(|number| number > ARCHITECTURE) {
                        return Err(format!("PTX for {target} cannot run on sm_{ARCHITECTURE}"));
                    }
                }
                ".address_size" => self.tokens.expect("64")?,
                ".visible" | ".extern" | ".weak" => {}
                ".section" => while self.tokens.take()? != "}" {},
                space @ (".global" | ".const" | ".shared") => self.variable(space == ".shared")?,
                kind @ (".entry" | ".func") => self.function(kind == ".entry")?,
                other => return Err(format!("unknown directive `{other}`")),
            }
        }
        Ok(())
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes
            .last_mut()
            .expect("the module's scope is never closed")
    }

    fn declare(&mut self, name: &str, meaning: Name) {
        self.scope().names.insert(name.into(), meaning);
    }

    /// Items with commas between them, and then `end`.
    fn list<T>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.tokens.eat(end) {
            if !items.is_empty() {
                self.tokens.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn declaration(&mut self) -> Parsed<Declaration<'a>> {
        let mut alignment = if self.tokens.eat(".align") {
            self.tokens.size()?
        } else {
            1
        };
        let token = self.tokens.take()?;
        let ty = token
            .strip_prefix('.')
            .and_then(Type::named)
            .ok_or_else(|| format!("unknown type `{token}`"))?;
        alignment = alignment.max(ty.size()).max(1);
        // These describe what a pointer points to.
        while self.tokens.eat(".ptr")
            || self.tokens.eat(".global")
            || (self.tokens.eat(".align") && self.tokens.size().is_ok())
        {}
        let (name, mut size) = (self.tokens.take()?, ty.size());
        while self.tokens.eat("[") {
            size = size.saturating_mul(
                self.list("]", |parser| parser.tokens.size())?
                    .into_iter()
                    .sum(),
            );
        }
        Ok(Declaration {
            name,
            ty,
            size,
            alignment,
        })
    }

    fn variable(&mut self, shared: bool) -> Parsed {
        let Declaration {
            name,
            ty,
            size,
            alignment,
        } = self.declaration()?;
        let mut variable = Variable {
            name: name.into(),
            shared,
            size,
            alignment,
            ..Variable::default()
        };
        if self.tokens.eat("=") {
            self.initialiser(ty, &mut variable)?;
        }
        variable.size = size.max(variable.initial.len());
        self.declare(
            name,
            Name::Value(Operand::Variable(self.program.variables.len())),
        );
        self.program.variables.push(variable);
        self.tokens.expect(";")
    }

    fn initialiser(&mut self, ty: Type, variable: &mut Variable) -> Parsed {
        if self.tokens.eat("{") {
            return self
                .list("}", |parser| parser.initialiser(ty, variable))
                .map(drop);
        }
        let value = if self.tokens.at_literal() {
            self.tokens.literal()?.bits(ty)
        } else {
            let wrapped = self.tokens.eat("generic") && self.tokens.eat("(");
            let (Name::Value(Operand::Variable(target)), 64) = (self.name()?, ty.bits) else {
                return Err("unsupported initialiser".into());
            };
            variable.pointers.push((variable.initial.len(), target));
            if wrapped {
                self.tokens.expect(")")?;
            }
            self.tokens.offset()?
        };
        variable.initial.extend(&value.to_le_bytes()[..ty.size()]);
        Ok(())
    }

    fn frame_variable(&mut self) -> Parsed<Range<usize>> {
        let declaration = self.declaration()?;
        let place = declaration.place_after(&mut self.function.frame_size);
        self.declare(declaration.name, Name::Value(Operand::Frame(place.start)));
        Ok(place)
    }

    fn parameters(&mut self) -> Parsed<Vec<Range<usize>>> {
        if !self.tokens.eat("(") {
            return Ok(Vec::new());
        }
        let mut end = 0;
        self.list(")", |parser| {
            parser.tokens.expect(".param")?;
            if !parser.function.is_kernel {
                return parser.frame_variable();
            }
            let declaration = parser.declaration()?;
            let place = declaration.place_after(&mut end);
            parser.declare(
                declaration.name,
                Name::Value(Operand::Constant(place.start as u64)),
            );
            if end > MAX_PARAMETER_BYTES {
                Err("too many bytes of parameters".into())
            } else {
                Ok(place)
            }
        })
    }

    fn block_size(&mut self) -> Parsed<[u32; 3]> {
        let mut size = [1; 3];
        for axis in &mut size {
            *axis = self.tokens.size()?.min(MAX_THREADS_PER_BLOCK as usize) as u32;
            if !self.tokens.eat(",") {
                break;
            }
        }
        Ok(size)
    }

    fn function(&mut self, is_kernel: bool) -> Parsed {
        self.function = Function {
            is_kernel,
            registers: SINK as usize + 1,
            ..Function::default()
        };
        self.scopes.push(Scope::default());
        self.function.results = self.parameters()?;
        let name = self.tokens.take()?;
        self.function.name = name.into();
        let functions = &mut self.program.functions;
        let index = functions
            .iter()
            .position(|declared| declared.name == name)
            .unwrap_or_else(|| {
                functions.push(Function {
                    name: name.into(),
                    ..Function::default()
                });
                functions.len() - 1
            });
        self.scopes[0]
            .names
            .insert(name.into(), Name::Function(index));
        self.function.parameters = self.parameters()?;
        loop {
            match self.tokens.take()? {
                ".maxntid" => {
                    self.function.max_threads = Some(
                        self.block_size()?
                            .iter()
                            .product::<u32>()
                            .min(MAX_THREADS_PER_BLOCK),
                    );
                }
                ".reqntid" => self.function.required_block = Some(self.block_size()?),
                ".minnctapersm" | ".maxnreg" => _ = self.tokens.size()?,
                ".noreturn" => {}
                ";" => return self.close_scope(),
                "{" => break,
                other => return Err(format!("unknown directive `{other}`")),
            }
        }
        while self.scopes.len() > 1 {
            self.statement()?;
        }
        self.function.code.push(Instruction {
            guard: None,
            line: self.tokens.line(),
            op: Op::Return,
        });
        self.program.functions[index] = std::mem::take(&mut self.function);
        Ok(())
    }

    fn close_scope(&mut self) -> Parsed {
        let scope = self.scopes.pop().unwrap_or_default();
        for (name, label) in scope.branches {
            match scope.labels.get(name) {
                Some(&target) => self.function.labels[label] = target,
                None if self.scopes.len() > 1 => self.scope().branches.push((name, label)),
                None => return Err(format!("unknown label `{name}`")),
            }
        }
        Ok(())
    }

    fn statement(&mut self) -> Parsed {
        match self.tokens.take()? {
            "{" => self.scopes.push(Scope::default()),
            "}" => self.close_scope()?,
            ";" => {}
            ".pragma" => _ = self.tokens.take()?,
            ".shared" => self.variable(true)?,
            ".local" | ".param" => _ = self.frame_variable()?,
            ".reg" => self
                .tokens
                .take()
                .and_then(|_| self.list(";", Self::registers))
                .map(drop)?,
            typed if typed.starts_with(".reg.") => _ = self.list(";", Self::registers)?,
            "@" => {
                let guard = match self.argument()? {
                    Argument::Name(Name::Value(Operand::Register(predicate))) => (predicate, true),
                    Argument::Name(Name::Value(Operand::Not(predicate))) => (predicate, false),
                    _ => return Err("expected a predicate".into()),
                };
                let opcode = self.tokens.take()?;
                self.instruction(Some(guard), opcode)?;
            }
            label if self.tokens.eat(":") => {
                let target = self.function.code.len();
                self.scope().labels.insert(label, target);
            }
            opcode => self.instruction(None, opcode)?,
        }
        Ok(())
    }

    /// `name` or `name<count>`.
    fn registers(&mut self) -> Parsed {
        let stem = self.tokens.take()?;
        let mut names = vec![stem.to_owned()];
        if self.tokens.eat("<") {
            names = (0..self.tokens.size()?)
                .map(|index| format!("{stem}{index}"))
                .collect();
            self.tokens.expect(">")?;
        }
        for name in names {
            self.declare(
                &name,
                Name::Value(Operand::Register(self.function.registers as Register)),
            );
            self.function.registers += 1;
        }
        Ok(())
    }

    fn instruction(&mut self, guard: Option<(Register, bool)>, opcode: &str) -> Parsed {
        let line = self.tokens.line();
        let ops = if matches!(opcode, "bra" | "bra.uni") {
            let (name, label) = (self.tokens.take()?, self.function.labels.len());
            self.function.labels.push(0);
            self.scope().branches.push((name, label));
            vec![Op::Branch { label }]
        } else {
            let ops = self
                .list(";", Self::argument)
                .and_then(|arguments| decode(opcode, &arguments, &mut self.function));
            ops.map_err(|reason| format!("unsupported instruction `{opcode}`: {reason}"))?
        };
        self.function
            .code
            .extend(ops.into_iter().map(|op| Instruction { guard, line, op }));
        Ok(())
    }

    fn name(&mut self) -> Parsed<Name> {
        let token = self.tokens.take()?;
        let declared = self
            .scopes
            .iter()
            .rev()
            .find_map(|scope| scope.names.get(token).copied());
        let name = declared
            .or_else(|| built_in(token).map(Name::Value))
            .ok_or_else(|| format!("unknown name `{token}`"))?;
        match name {
            Name::Value(Operand::Variable(index)) => _ = self.function.variables.insert(index),
            Name::Function(index) => _ = self.function.callees.insert(index),
            Name::Value(_) => {}
        }
        Ok(name)
    }

    fn argument(&mut self) -> Parsed<Argument> {
        if self.tokens.at_literal() {
            return self.tokens.literal().map(Argument::Literal);
        }
        for (open, close) in [("{", "}"), ("(", ")")] {
            if self.tokens.eat(open) {
                return self.list(close, Self::argument).map(Argument::List);
            }
        }
        if self.tokens.eat("[") {
            let base = Box::new(self.argument()?);
            let second = if self.tokens.eat(",") {
                self.argument()?
            } else {
                Argument::Literal(Literal::Integer(self.tokens.offset()?))
            };
            self.tokens.expect("]")?;
            return Ok(Argument::Bracket(base, Box::new(second)));
        }
        Ok(match (self.tokens.eat("!"), self.name()?) {
            (true, Name::Value(Operand::Register(predicate))) => {
                Argument::Name(Name::Value(Operand::Not(predicate)))
            }
            (true, _) => return Err("expected a predicate".into()),
            (false, name) if self.tokens.eat("|") => {
                Argument::List(vec![Argument::Name(name), self.argument()?])
            }
            (false, name) => Argument::Name(name),
        })
    }
}

fn built_in(name: &str) -> Option<Operand> {
    let (stem, axis) = name.split_once('.').unwrap_or((name, ""));
    let axis = ["x", "y", "z"]
        .iter()
        .position(|&own| own == axis)
        .map(|axis| axis as u8);
    Some(Operand::Special(match stem {
        "_" => return Some(Operand::Register(SINK)),
        "WARP_SZ" => return Some(Operand::Constant(32)),
        "%tid" => Special::Thread(axis?),
        "%ntid" => Special::BlockSize(axis?),
        "%ctaid" => Special::Block(axis?),
        "%nctaid" => Special::GridSize(axis?),
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%dynamic_smem_size" => Special::DynamicSharedSize,
        "%clock" | "%clock64" | "%globaltimer" => Special::Clock,
        _ => return None,
    }))
}
