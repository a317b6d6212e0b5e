typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define RESTRICT __restrict__
#define THREAD threadIdx.x
#define GROUP blockIdx.x
#define BARRIER __syncthreads()
#define DEVICE_BARRIER __syncthreads()
// C++ lets a compiler assume that a loop with no side effect ends.
#define MAY_NEVER_END asm volatile("")
#define HIGH_HALF __umul64hi
#define F32_FROM_BITS __uint_as_float
#define BITS_FROM_F32 __float_as_uint
#define F64_FROM_BITS __longlong_as_double
#define BITS_FROM_F64 __double_as_longlong
#define COUNT_ONES __popcll
#define LEADING_ZEROS __clzll
