//! Prints the device IR as SPIR-V.

mod flow;
mod inputs;
mod memory;
mod scalar;
mod statements;
mod writer;

use std::ffi::CStr;

use devbuf::compute::ir::Type;
use devbuf::gpu::ir::{Array, Kernel};
use devbuf::gpu::simplify;
use rspirv::dr::{Block, Function, Instruction, Module, Operand};
use rspirv::spirv::{
    AddressingModel, Capability, ExecutionMode, ExecutionModel, FunctionControl, MemoryModel, Op,
};

use crate::features::Facts;
use inputs::{Inputs, Words};
use statements::Printer;
use writer::{Writer, ids};

pub(crate) const ENTRY: &CStr = c"devbuf_kernel";

pub(crate) struct Shader {
    pub(crate) module: Module,
    pub(crate) arrays: Vec<Array>,
    pub(crate) pushes_words: bool,
    pub(crate) uses_subgroups: bool,
}

pub(crate) fn print(kernel: &Kernel, facts: &Facts) -> Shader {
    let kernel = simplify(kernel, &facts.profile);
    let (mut w, names) = (Writer::new(), vec![0; kernel.values.len()]);
    w.begin_block(w.label);
    let inputs = Inputs::declare(&mut w, &kernel, facts);
    let (pushes_words, uses_subgroups) = (
        matches!(inputs.words, Words::Pushed(_)),
        inputs.uses_subgroups,
    );
    let mut printer = Printer {
        kernel: &kernel,
        inputs,
        names,
    };
    if printer.block(&mut w, &kernel.body, 0) {
        w.effect(Op::Return, Vec::new());
    }
    Shader {
        module: finish(w, &kernel, facts),
        arrays: kernel.arrays,
        pushes_words,
        uses_subgroups,
    }
}

fn finish(mut w: Writer, kernel: &Kernel, facts: &Facts) -> Module {
    let (entry, void) = (w.module.id(), w.declare(Op::TypeVoid, None, Vec::new()));
    let signature = w.declare(Op::TypeFunction, None, ids(&[void]));
    w.module.set_version(1, 5);
    w.module.memory_model(
        AddressingModel::PhysicalStorageBuffer64,
        MemoryModel::Vulkan,
    );
    w.module.entry_point(
        ExecutionModel::GLCompute,
        entry,
        ENTRY.to_string_lossy(),
        &w.interface,
    );
    w.module.execution_mode(
        entry,
        ExecutionMode::LocalSize,
        [kernel.group_size as u32, 1, 1],
    );
    w.require(Capability::Shader);
    w.require(Capability::Int64);
    w.require(Capability::PhysicalStorageBufferAddresses);
    w.require(Capability::VulkanMemoryModel);
    let used: &[u32] = if kernel.uses(Type::F64) {
        &[32, 64]
    } else {
        &[32]
    };
    for (capability, mode, widths) in [
        (
            Capability::SignedZeroInfNanPreserve,
            ExecutionMode::SignedZeroInfNanPreserve,
            used,
        ),
        (
            Capability::DenormPreserve,
            ExecutionMode::DenormPreserve,
            &facts.keeps_subnormals,
        ),
        (
            Capability::RoundingModeRTE,
            ExecutionMode::RoundingModeRTE,
            &facts.rounds_to_even,
        ),
    ] {
        for &width in widths {
            w.require(capability);
            w.module.execution_mode(entry, mode, [width]);
        }
    }

    let mut module = w.module.module();
    let header = vec![FunctionControl::NONE.into(), Operand::IdRef(signature)];
    module.functions.push(Function {
        def: Some(Instruction::new(
            Op::Function,
            Some(void),
            Some(entry),
            header,
        )),
        end: Some(Instruction::new(Op::FunctionEnd, None, None, Vec::new())),
        parameters: Vec::new(),
        // The labels are among the instructions, which assembles to the same words.
        blocks: vec![Block {
            label: None,
            instructions: w.body,
        }],
    });
    module
}
