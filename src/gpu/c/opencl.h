typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef float f32;
#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1)))
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local
#define RESTRICT restrict
#define THREAD get_local_id(0)
#define GROUP get_group_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define DEVICE_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
// C does not let a compiler assume that a loop with a constant condition ends.
#define MAY_NEVER_END
#define HIGH_HALF mul_hi
#define F32_FROM_BITS as_float
#define BITS_FROM_F32 as_uint
#define F64_FROM_BITS as_double
#define BITS_FROM_F64 as_ulong
#define COUNT_ONES popcount
#define LEADING_ZEROS clz
