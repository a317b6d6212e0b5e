//! Our kernel against CLBlast, on the same queue and memory.

use std::ffi::c_void;
use std::ptr;

use devbuf::ops;
use devbuf::prelude::*;
use devbuf_benches::{Contender, Target, measure, report, report_skip};
use libloading::Library;

use crate::case::Case;

const CASES: [Case; 6] = [
    Case::new(64, 64, 64),
    Case::new(1024, 1024, 1024),
    Case::new(511, 257, 769).transposing(0),
    Case::new(128, 768, 3072),
    Case::new(128, 768, 3072).transposing(1),
    Case::new(1, 768, 3072),
];

type Handle = *mut c_void;

/// `CLBlastSgemm`. Each matrix is a `cl_mem`, an offset and a leading dimension.
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    i32, i32, i32, usize, usize, usize,
    f32, Handle, usize, usize, Handle, usize, usize,
    f32, Handle, usize, usize,
    *mut Handle, *mut Handle,
) -> i32;

pub fn run(wanted: &str) -> Result<()> {
    let cases = CASES.map(|case| (case, format!("OpenCL, f32 {case}")));
    for (case, work) in cases.iter().filter(|(_, work)| work.contains(wanted)) {
        match (OpenCl::new(0), clblast()) {
            (Ok(device), Ok(sgemm)) => time(&device, sgemm, case, work)?,
            (Err(error), _) => report_skip(work, &error.to_string()),
            (_, Err(_)) => report_skip(work, "CLBlast is not installed"),
        }
    }
    Ok(())
}

fn clblast() -> Result<Sgemm, libloading::Error> {
    // SAFETY: a library of this name is CLBlast, whose header has this signature. It stays loaded.
    unsafe {
        let library = std::mem::ManuallyDrop::new(Library::new("libclblast.so.1")?);
        library.get("CLBlastSgemm").map(|symbol| *symbol)
    }
}

fn time(device: &OpenCl, sgemm: Sgemm, case: &Case, work: &str) -> Result<()> {
    const ROW_MAJOR: i32 = 101;
    const PLAIN: i32 = 111;
    const TRANSPOSED: i32 = 112;
    let [m, k, n] = case.sizes;
    let form = |operand: usize, rows, columns| match case.is_transposed[operand] {
        true => (TRANSPOSED, rows),
        false => (PLAIN, columns),
    };
    let ((a_form, lda), (b_form, ldb)) = (form(0, m, k), form(1, k, n));
    case.operands::<f32, _, _>(device, |a, b| {
        let mut ours = ops::matmul(&a, &b)?;
        let theirs = Buffer::<f32, _>::zeros(device, ours.shape())?;
        let (mut queue, x, y, z) = (
            device.raw_queue(),
            a.raw_mem()?.0,
            b.raw_mem()?.0,
            theirs.raw_mem()?.0,
        );
        let peer = || {
            #[rustfmt::skip]
            // SAFETY: the buffers have these sizes, and outlive the wait that ends each batch.
            let status = unsafe { sgemm(
                ROW_MAJOR, a_form, b_form, m, n, k,
                1.0, x, 0, lda, y, 0, ldb, 0.0, z, 0, n,
                &mut queue, ptr::null_mut(),
            ) };
            assert_eq!(status, 0, "CLBlast failed");
            Ok(())
        };
        let [own, peer] = measure([
            Contender::queued("devbuf", device, || ops::matmul_into(&a, &b, &mut ours)),
            Contender::queued("CLBlast", device, peer),
        ]);
        assert!(ours.to_vec()? == theirs.to_vec()?, "{work}: results differ");
        report(work, own, peer, Target::Faster(1.0));
        Ok(())
    })
}
