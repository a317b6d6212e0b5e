//! Compiles a kernel for its plan, and passes the arguments that `instance.rs` declares.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::code::Code;
use super::instance;
use super::lowering::Lowering;
use super::plan::{Instances, nest_of};
use super::report::Blank;
use super::survey::{Plan, Survey};
use crate::device::{Access, Device};
use crate::error::Result;
use crate::gpu::{Arguments, Builder, Cache, Gpu, Profile};
use crate::kernel::call::Call;
use crate::kernel::fault::Failure;
use crate::kernel::signature::Signature;
use crate::process::PerProcess;

/// Runs a kernel's body.
pub(in crate::kernel) type Lower = for<'a> fn(&Lowering<'a>);

/// Gives the failure of some instance, if any failed. It waits only if one could.
///
/// # Safety
/// `kernel` is the type of the call's kernel, and the call has instances on `gpu`.
pub(in crate::kernel) unsafe fn run<D: Device>(
    gpu: &Gpu<'_, D::Storage>,
    call: &Call<'_, D>,
    kernel: TypeId,
    lower: Lower,
) -> Result<Option<Failure>> {
    let (signature, profile, mut nest) = (call.signature, gpu.profile(), nest_of(call));
    let mut plan = Plan::plain(call, &nest, kernel);
    let survey = survey(signature, &plan, profile, lower)?;
    let lanes = plan.fit(survey.clone(), call, &nest, &profile);
    let prepared = gpu.kernel(&plan, plan.group_size, |builder| {
        let again = write(builder, signature, &plan, lower);
        assert!(
            again == *survey,
            "the body differs from one run to the next"
        );
    })?;

    // An empty storage may have nothing to pass.
    let has_empty = call.views().any(|view| view.2.layout.is_empty());
    let spare = has_empty
        .then(|| gpu.scratch(size_of::<u64>()))
        .transpose()?;
    let report = plan.can_fail().then(|| Blank::new(gpu)).transpose()?;
    let mut arguments = arguments_of(call, &nest, spare.as_ref());
    let row_len = nest.axes[0].len as u64;
    let (groups, share) = plan.divide(&mut nest, lanes, prepared.group_size(), &profile);
    let tracks = signature
        .parameters
        .iter()
        .filter(|it| it.kind.is_divided())
        .count();
    for axis in &nest.axes {
        arguments.axis(axis.len as u64, axis.strides[..tracks].iter().copied());
    }
    for word in [nest.len() as u64, share, row_len] {
        arguments.scalar(word);
    }
    if let Some(report) = &report {
        arguments.buffer(&report.0, 0, Access::Write);
    }
    // SAFETY: the call is checked, so each instance's parts are within its views, and those that it
    // writes are its own. The lowering checks every index that the plan does not prove.
    unsafe { gpu.launch(&prepared, groups, &mut arguments) }?;
    drop(arguments);
    // SAFETY: it was made on this device above.
    report.map_or(Ok(None), |report| unsafe { report.read(gpu) })
}

/// Those of the parameters. `spare` stands in for each that is empty.
fn arguments_of<'a, D: Device>(
    call: &Call<'a, D>,
    nest: &Instances,
    spare: Option<&'a D::Storage>,
) -> Arguments<'a, D::Storage> {
    let (mut arguments, mut track) = (Arguments::new(), 0);
    for (parameter, argument) in call.signature.parameters.iter().zip(call.arguments) {
        let Some(view) = &argument.view else {
            argument.bits[..parameter.format.parts]
                .iter()
                .for_each(|&bits| arguments.scalar(bits));
            continue;
        };
        let (kind, layout) = (parameter.kind, &view.layout);
        let first = if kind.is_divided() {
            nest.origin[track] * layout.element_size() as isize
        } else {
            0
        };
        let (storage, start) = match spare {
            Some(spare) if layout.is_empty() => (spare, 0),
            _ => (
                view.region().storage(),
                layout.offset().wrapping_add_signed(first),
            ),
        };
        arguments.buffer(storage, start, kind.access());
        for axis in layout.rank() - kind.own_rank()..layout.rank() {
            arguments.scalar(layout.shape()[axis] as u64);
            arguments.scalar(layout.strides()[axis] as u64);
        }
        track += usize::from(kind.is_divided());
    }
    arguments
}

fn survey(
    signature: &'static Signature,
    plain: &Plan,
    profile: Profile,
    lower: Lower,
) -> Result<Arc<Survey>> {
    static SURVEYS: PerProcess<Cache> = PerProcess::new();

    SURVEYS
        .get_or_init(Cache::default)
        .get_or_build(&(plain.kernel, plain.rank), "", || {
            let survey = Cell::default();
            Builder::write(profile, 1, &|builder| {
                survey.set(write(builder, signature, plain, lower))
            });
            Ok(Arc::new(survey.into_inner()))
        })
}

/// Writes the kernel, and gives its survey.
fn write(builder: &Builder, signature: &'static Signature, plan: &Plan, lower: Lower) -> Survey {
    let mut survey = Survey::default();
    instance::write(builder, signature, plan, |instance| {
        let code = &Code::new(
            builder,
            instance.report.and_then(|report| report.has_failed),
        );
        let lowering = Lowering {
            signature,
            plan,
            code,
            instance,
            survey: RefCell::default(),
            filling: Cell::new(None),
        };
        lower(&lowering);
        assert!(code.is_at_top(), "the body left a scope open");
        survey = lowering.survey.take();
    });
    survey
}
