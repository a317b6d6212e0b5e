// Strided copy and fill, in words of 1 to 16 bytes. strided.rs launches these.
//
// strided.ptx is generated from this file. After a change here, run
//   DEVBUF_BLESS=1 scripts/with-tools cargo test --test cuda embedded_ptx

// Strides count words.
struct Axis {
    unsigned long long len;
    long long target_stride;
    long long source_stride;
};

// The innermost axis comes first.
struct Walk {
    unsigned long long words;
    unsigned long long rank;
    Axis axes[64];
};

template <typename Word> struct Pattern {
    Word words[256 / sizeof(Word)];
};

template <typename Move> __device__ __forceinline__ void for_each_word(const Walk &walk, Move move) {
    const unsigned long long step = (unsigned long long)gridDim.x * blockDim.x;
    unsigned long long word = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    for (; word < walk.words; word += step) {
        unsigned long long rest = word;
        long long to = 0, from = 0;
        unsigned axis = 0;
#pragma unroll 1
        for (; axis + 1 < (unsigned)walk.rank; ++axis) {
            const unsigned long long outer = rest / walk.axes[axis].len;
            const long long index = rest - outer * walk.axes[axis].len;
            to += index * walk.axes[axis].target_stride;
            from += index * walk.axes[axis].source_stride;
            rest = outer;
        }
        move(to + (long long)rest * walk.axes[axis].target_stride,
             from + (long long)rest * walk.axes[axis].source_stride);
    }
}

#define KERNELS(bytes, Word)                                                                       \
    extern "C" __global__ void copy_##bytes(Word *target, const Word *source, const Walk walk) {   \
        for_each_word(walk, [&](long long to, long long from) { target[to] = source[from]; });     \
    }                                                                                              \
    extern "C" __global__ void fill_##bytes(Word *target, const Pattern<Word> source,              \
                                            const Walk walk) {                                     \
        for_each_word(walk, [&](long long to, long long from) { target[to] = source.words[from]; }); \
    }

KERNELS(1, unsigned char)
KERNELS(2, unsigned short)
KERNELS(4, unsigned int)
KERNELS(8, unsigned long long)
KERNELS(16, uint4)
