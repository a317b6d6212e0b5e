//! The fixed costs of DLPack exchange and of views, against the other DLPack crates.
//!
//! Every export shares one 64×32 `f32` tensor through a reference count, and is then deleted.

use std::hint::black_box;
use std::sync::Arc;

use devbuf::dlpack::ffi::DLManagedTensorVersioned;
use devbuf::prelude::*;
use devbuf_benches::{Contender, Target, measure, report};
use dlpack_rs::safe::{TensorInfo, cpu_device, dtype_f32, pack_versioned};
use dlpark::metadata::Dynamic;
use dlpark::versioned::Dlpack;
use dlpark::{DlpackElement, DlpackFlags};

const CPU: Cpu = Cpu::new();

fn main() -> Result<()> {
    let tensor = Buffer::<f32, _>::zeros(&CPU, &[64, 32])?.into_shared();
    exports(&tensor);
    imports(&tensor)?;
    sizes()
}

/// What a C consumer does when it is done.
///
/// # Safety
/// `tensor` is a versioned tensor that the caller owns.
unsafe fn delete<T>(tensor: *mut T) {
    let tensor = black_box(tensor).cast::<DLManagedTensorVersioned>();
    // SAFETY: the caller's contract.
    unsafe { (*tensor).deleter.unwrap()(tensor) }
}

fn exports(tensor: &SharedBuffer<f32, Cpu>) {
    let values = Arc::new(vec![0.0f32; 64 * 32]);
    let array = ndarray::ArcArray::<f32, _>::zeros(ndarray::IxDyn(&[64, 32]));
    let (shape, strides) = (&[64i64, 32][..], &[32i64, 1][..]);
    // SAFETY: each tensor holds a count of its data, and is deleted once.
    let [ours, dlpark, dlpk, dlpack_rs] = unsafe {
        measure([
            Contender::new("devbuf", || {
                delete(black_box(tensor).to_dlpack().unwrap().into_raw())
            }),
            Contender::new("dlpark", || {
                let prepared = Dynamic::new(black_box(shape), black_box(strides))
                    .prepare()
                    .unwrap();
                let mut tensor = prepared.initialize(Arc::clone(&values));
                tensor
                    .set_data(values.as_ptr().cast_mut().cast())
                    .set_dtype(<f32 as DlpackElement>::DTYPE);
                tensor
                    .set_device(dlpark::ffi::DLDevice::CPU)
                    .set_flags(DlpackFlags::READ_ONLY)
                    .unwrap();
                delete(tensor.finish().into_raw());
            }),
            Contender::new("dlpk", || {
                delete(
                    dlpk::DLPackTensor::try_from(black_box(&array).clone())
                        .unwrap()
                        .into_raw()
                        .as_ptr(),
                );
            }),
            Contender::new("dlpack-rs", || {
                let (shape, strides) = (black_box(shape).to_vec(), black_box(strides).to_vec());
                let data = values.as_ptr().cast_mut().cast();
                let info = TensorInfo::strided(data, cpu_device(), dtype_f32(), shape, strides);
                delete(pack_versioned(Arc::clone(&values), info, 1));
            }),
        ])
    };
    report("export and delete", ours, dlpark, Target::Faster(1.0));
    report("export and delete", ours, dlpk, Target::Faster(2.5));
    report("export and delete", ours, dlpack_rs, Target::Faster(2.5));
}

/// Both sides import one standing tensor that has no deleter, so that only the import is timed.
fn imports(tensor: &SharedBuffer<f32, Cpu>) -> Result<()> {
    let exported = tensor.to_dlpack()?;
    let mut standing = DLManagedTensorVersioned {
        version: exported.version(),
        manager_ctx: std::ptr::null_mut(),
        deleter: None,
        flags: exported.flags(),
        dl_tensor: *exported.as_dl_tensor(),
    };
    let raw = &raw mut standing;
    // SAFETY: `standing` describes `exported`, which outlives the measurement.
    let [borrowed, owning, dlpark] = unsafe {
        measure([
            Contender::new("devbuf", || {
                black_box((*black_box(raw)).dl_tensor.as_slice::<f32>().unwrap());
            }),
            Contender::new("devbuf", || {
                let tensor = ManagedTensor::from_raw(black_box(raw)).unwrap();
                let buffer = SharedBuffer::<f32, _>::from_dlpack(&CPU, tensor).unwrap();
                black_box(&*buffer.host().unwrap());
            }),
            Contender::new("dlpark", || {
                let tensor = Dlpack::from_raw(black_box(raw).cast()).unwrap();
                black_box(tensor.validate().unwrap().cpu_slice::<f32>().unwrap());
            }),
        ])
    };
    report(
        "validated import to a slice, borrowed (`as_slice`)",
        borrowed,
        dlpark,
        Target::Faster(1.5),
    );
    report(
        "validated import to a slice, owning (`SharedBuffer`)",
        owning,
        dlpark,
        Target::Faster(1.5),
    );
    Ok(())
}

fn sizes() -> Result<()> {
    let small = Buffer::<f32, _>::zeros(&CPU, &[16, 16])?.into_shared();
    let large = Buffer::<f32, _>::zeros(&CPU, &[16 << 10, 16 << 10])?.into_shared();
    let compare = |work: &str, run: &dyn Fn(&SharedBuffer<f32, Cpu>) -> usize| {
        let [large, small] = measure([
            Contender::new("devbuf", || run(black_box(&large))),
            Contender::new("itself at 1 KiB", || run(black_box(&small))),
        ]);
        report(
            &format!("{work} at 1 GiB"),
            large,
            small,
            Target::Within(0.10),
        );
    };
    compare("export and import", &|x| {
        SharedBuffer::<f32, _>::from_dlpack(&CPU, x.to_dlpack().unwrap())
            .unwrap()
            .len()
    });
    compare("slice, reverse and transpose", &|x| {
        black_box(
            x.view()
                .slice(0, 1..)
                .unwrap()
                .reverse(1)
                .unwrap()
                .transpose(),
        )
        .len()
    });
    Ok(())
}
