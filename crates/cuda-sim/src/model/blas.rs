//! cuBLAS's handles and products. The arithmetic is a real Fortran BLAS's, which is given the same
//! transposes, sizes and leading dimensions.

use std::mem::ManuallyDrop;
use std::sync::LazyLock;

use half::{bf16, f16};
use libloading::Library;

use super::kernel::KernelMemory;
use super::memory::Access;
use super::table::Handle;
use super::{Driver, Origin};
use crate::config::CONFIG;
use crate::error::{Result, Status, require, unmodelled};

pub const DISALLOW_REDUCED_PRECISION_REDUCTION: u32 = 16;
const COMPUTE_32F: u32 = 68;
pub const COMPUTE_64F: u32 = 70;
const COMPUTE_32F_FAST_TF32: u32 = 77;

/// Fortran takes everything by reference, and then the length of each string.
#[rustfmt::skip]
type Dgemm = unsafe extern "C" fn(
    &u8, &u8, &i32, &i32, &i32,
    &f64, *const f64, &i32, *const f64, &i32,
    &f64, *mut f64, &i32,
    usize, usize,
);

// SAFETY: the library is a BLAS, whose `dgemm` has this signature. It stays loaded.
static DGEMM: LazyLock<Option<Dgemm>> = LazyLock::new(|| unsafe {
    let library = ManuallyDrop::new(Library::new(&CONFIG.blas).ok()?);
    library.get("dgemm_").ok().map(|symbol| *symbol)
});

/// What a `cublasHandle_t` stands for.
pub struct Session {
    pub origin: Origin,
    /// The `CUstream`, as it was given.
    pub stream: Handle,
    pub math_mode: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Float {
    F16,
    BF16,
    F32,
    F64,
}

impl Float {
    fn from_raw(data_type: u32) -> Result<Self> {
        match data_type {
            0 => Ok(Self::F32),
            1 => Ok(Self::F64),
            2 => Ok(Self::F16),
            14 => Ok(Self::BF16),
            _ => Err(unmodelled(format_args!("the data type {data_type}"))),
        }
    }

    fn size(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    fn read(self, bytes: &[u8]) -> f64 {
        let bits = (bytes.iter().rev()).fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::BF16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    fn write(self, value: f64, bytes: &mut [u8]) {
        match self {
            Self::F16 => bytes.copy_from_slice(&f16::from_f32(value as f32).to_le_bytes()),
            Self::BF16 => bytes.copy_from_slice(&bf16::from_f32(value as f32).to_le_bytes()),
            Self::F32 => bytes.copy_from_slice(&(value as f32).to_le_bytes()),
            Self::F64 => bytes.copy_from_slice(&value.to_le_bytes()),
        }
    }
}

/// The arguments for one of `A`, `B` and `C`.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: u64,
    pub data_type: u32,
    pub leading_dimension: i32,
    pub stride: i64,
}

/// The arguments of a product.
#[derive(Clone, Copy)]
pub struct Gemm {
    pub operations: [u32; 2],
    /// `m`, `n` and `k`.
    pub sizes: [i32; 3],
    pub operands: [Operand; 3],
    pub batch: i32,
    pub compute_type: u32,
}

/// One column-major matrix, as it is stored.
struct Matrix {
    address: u64,
    float: Float,
    rows: usize,
    columns: usize,
    pitch: usize,
}

impl Matrix {
    /// Calls `visit` with each element's index and bytes.
    fn for_each(
        &self,
        memory: &mut KernelMemory<'_>,
        access: Access,
        mut visit: impl FnMut(usize, &mut [u8]),
    ) -> Result {
        let size = self.float.size();
        for first in (0..self.columns).map(|column| column * self.pitch) {
            let address = self.address.wrapping_add((first * size) as u64);
            let elements = memory
                .bytes(address, self.rows * size, access)?
                .chunks_mut(size);
            elements
                .zip(first..)
                .for_each(|(bytes, index)| visit(index, bytes));
        }
        Ok(())
    }

    /// A copy with the same leading dimension. What is not read is NaN.
    fn load(&self, memory: &mut KernelMemory<'_>, is_read: bool) -> Result<Vec<f64>> {
        let mut values = vec![f64::NAN; (self.columns - 1) * self.pitch + self.rows];
        if is_read {
            self.for_each(memory, Access::Read, |at, bytes| {
                values[at] = self.float.read(bytes)
            })?;
        }
        Ok(values)
    }
}

impl Gemm {
    /// The rows and columns that are stored of each operand.
    fn shapes(&self) -> [[i32; 2]; 3] {
        let [m, n, k] = self.sizes;
        let stored = |operation, [rows, columns]: [i32; 2]| match operation {
            0 => [rows, columns],
            _ => [columns, rows],
        };
        [
            stored(self.operations[0], [m, k]),
            stored(self.operations[1], [k, n]),
            [m, n],
        ]
    }

    fn check(&self, math_mode: u32) -> Result<Float> {
        let float = Float::from_raw(self.operands[0].data_type)?;
        let is_modelled = match (float, self.compute_type) {
            (Float::F64, COMPUTE_64F) | (Float::F32, COMPUTE_32F | COMPUTE_32F_FAST_TF32) => true,
            (Float::F16 | Float::BF16, COMPUTE_32F) => {
                math_mode == DISALLOW_REDUCED_PRECISION_REDUCTION
            }
            _ => false,
        };
        if !is_modelled
            || self
                .operands
                .iter()
                .any(|x| x.data_type != self.operands[0].data_type)
        {
            return Err(unmodelled("mixed types, or sums of reduced precision"));
        }
        if self.sizes.iter().chain([&self.batch]).any(|&size| size < 1) {
            return Err(unmodelled("an empty product"));
        }
        if self.operations.iter().any(|&operation| operation > 1) {
            return Err(unmodelled("a conjugate"));
        }
        for (operand, [rows, _]) in self.operands.iter().zip(self.shapes()) {
            let pitch = operand.leading_dimension;
            if pitch < rows {
                let message = format!("a leading dimension of {pitch}, for {rows} rows");
                return Err(Status::INVALID_VALUE.violation(message));
            }
            if !operand.address.is_multiple_of(float.size() as u64) {
                return Err(Status::MISALIGNED_ADDRESS.violation("a matrix is misaligned"));
            }
            if operand.stride < 0 {
                return Err(unmodelled("a negative stride"));
            }
        }
        require(
            float != Float::BF16 || CONFIG.architecture >= 80,
            Status::NOT_SUPPORTED,
        )?;
        Ok(float)
    }

    fn run(&self, memory: &mut KernelMemory<'_>, float: Float, [alpha, beta]: [f64; 2]) -> Result {
        let dgemm = DGEMM.expect("a handle was made");
        let ([m, n, k], shapes) = (self.sizes, self.shapes());
        let [op_a, op_b] = self.operations.map(|operation| b"NT"[operation as usize]);
        let [lda, ldb, ldc] = self.operands.map(|operand| operand.leading_dimension);
        for index in 0..self.batch as u64 {
            let [a, b, c] = [0, 1, 2].map(|slot| {
                let operand = self.operands[slot];
                Matrix {
                    address: operand.address + index * operand.stride as u64 * float.size() as u64,
                    float,
                    rows: shapes[slot][0] as usize,
                    columns: shapes[slot][1] as usize,
                    pitch: operand.leading_dimension as usize,
                }
            });
            let (mut x, mut y) = (a.load(memory, true)?, b.load(memory, true)?);
            let mut z = c.load(memory, beta != 0.0)?;
            if self.compute_type == COMPUTE_32F_FAST_TF32 {
                // TF32 has 10 of a double's 52 bits of fraction.
                let cut = |value: &mut f64| *value = f64::from_bits(value.to_bits() >> 42 << 42);
                x.iter_mut().chain(&mut y).for_each(cut);
            }
            #[rustfmt::skip]
            // SAFETY: each copy reaches the last element that these sizes describe.
            unsafe { dgemm(
                &op_a, &op_b, &m, &n, &k,
                &alpha, x.as_ptr(), &lda, y.as_ptr(), &ldb,
                &beta, z.as_mut_ptr(), &ldc,
                1, 1,
            ) };
            c.for_each(memory, Access::Write, |at, bytes| float.write(z[at], bytes))?;
        }
        Ok(())
    }
}

impl Driver {
    pub fn open_blas(&mut self) -> Result<Handle> {
        let origin = Origin::new(self.current_context()?);
        require(DGEMM.is_some(), Status::NOT_INITIALIZED)?;
        Ok(self.blas.insert(Session {
            origin,
            stream: 0,
            math_mode: 0,
        }))
    }

    /// A live session of the current context.
    pub fn blas_session(&mut self, handle: Handle) -> Result<&mut Session> {
        self.check_current(self.blas.get(handle)?.origin.context, "cuBLAS handle")?;
        self.blas.get_mut(handle)
    }

    pub fn gemm(&mut self, handle: Handle, gemm: Gemm, factors: [f64; 2]) -> Result {
        let Session {
            origin,
            stream,
            math_mode,
        } = *self.blas_session(handle)?;
        let (stream, float) = (self.current_stream(stream)?, gemm.check(math_mode)?);
        let uses = gemm.operands.map(|operand| operand.address);
        self.enqueue(stream, &uses, 0, move |driver, position| {
            let run = |memory: &mut KernelMemory<'_>| gemm.run(memory, float, factors);
            let outcome = driver.run_kernel(origin.context, position, run);
            outcome.map_err(|error| error.within("cuBLAS"))
        })
        .map(drop)
    }
}
