// The gallery by hand, in what OpenCL C and CUDA C++ share. `count` is the number of instances.
//
// TEAM threads share a row, and BLOCK threads a group. On a CPU a team is one thread.

#ifdef __OPENCL_VERSION__
#define KERNEL kernel void
#define FUNCTION static
#define GLOBAL global
#define LOCAL local
#define SHARED local
#define THREAD get_local_id(0)
#define INDEX get_global_id(0)
#define THREADS get_global_size(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd atomic_add
static void add_float(local float *total, float value) {
    uint seen = 0, guess;
    do guess = seen;
    while ((seen = atomic_cmpxchg((local uint *)total, guess, as_uint(as_float(guess) + value))) != guess);
}
static void add_global_float(global float *total, float value) {
    uint seen = 0, guess;
    do guess = seen;
    while ((seen = atomic_cmpxchg((global uint *)total, guess, as_uint(as_float(guess) + value))) != guess);
}
#else
typedef unsigned uint;
#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define THREAD threadIdx.x
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS (gridDim.x * blockDim.x)
#define BARRIER __syncthreads()
#define add_float atomicAdd
#define add_global_float atomicAdd
#endif

#define IN const GLOBAL float *__restrict
#define OUT GLOBAL float *__restrict
#define SIZES uint count, uint len
#define CENTRES 16

KERNEL csr_product(OUT y, IN values, IN x, const GLOBAL uint *starts, const GLOBAL uint *columns, SIZES) {
    uint row = INDEX;
    if (row >= count) return;
    float total = 0;
    for (uint k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
    y[row] = total;
}

KERNEL histogram(GLOBAL uint *counts, const GLOBAL unsigned char *pixels, SIZES) {
    SHARED uint own[256];
    for (uint bin = THREAD; bin < 256; bin += BLOCK) own[bin] = 0;
    BARRIER;
    for (uint at = INDEX; at < count; at += THREADS) atomicAdd(&own[pixels[at]], 1);
    BARRIER;
    for (uint bin = THREAD; bin < 256; bin += BLOCK) atomicAdd(&counts[bin], own[bin]);
}

KERNEL heat_step(OUT next, IN now, SIZES) {
    uint at = INDEX, j = at % len;
    if (at >= count) return;
    float here = now[at];
    float vertical = (at >= len ? now[at - len] : here) + (at + len < count ? now[at + len] : here);
    float horizontal = (j > 0 ? now[at - 1] : here) + (j + 1 < len ? now[at + 1] : here);
    next[at] = here + 0.2f * (vertical + horizontal - 4 * here);
}

KERNEL k_means(GLOBAL float *sums, IN points, IN centres, GLOBAL uint *counts, SIZES) {
    SHARED float own[CENTRES * 8];
    SHARED uint tallies[CENTRES];
    for (uint at = THREAD; at < CENTRES * len; at += BLOCK) own[at] = 0;
    if (THREAD < CENTRES) tallies[THREAD] = 0;
    BARRIER;
    for (uint point = INDEX; point < count; point += THREADS) {
        uint nearest = 0;
        float least = 3e38f;
        for (uint centre = 0; centre < CENTRES; centre++) {
            float distance = 0;
            for (uint axis = 0; axis < len; axis++) {
                float gap = points[point * len + axis] - centres[centre * len + axis];
                distance += gap * gap;
            }
            if (distance < least) nearest = centre, least = distance;
        }
        atomicAdd(&tallies[nearest], 1);
        for (uint axis = 0; axis < len; axis++) add_float(&own[nearest * len + axis], points[point * len + axis]);
    }
    BARRIER;
    for (uint at = THREAD; at < CENTRES * len; at += BLOCK) add_global_float(&sums[at], own[at]);
    if (THREAD < CENTRES) atomicAdd(&counts[THREAD], tallies[THREAD]);
}

KERNEL adam(OUT w, OUT m, OUT v, IN g, SIZES) {
    uint i = INDEX;
    if (i >= count) return;
    m[i] = 0.9f * m[i] + 0.1f * g[i];
    v[i] = 0.999f * v[i] + 0.001f * g[i] * g[i];
    w[i] -= 1e-3f * m[i] / (sqrt(v[i]) + 1e-8f);
}

KERNEL escape(IN res, IN ims, GLOBAL uint *steps, SIZES) {
    uint at = INDEX, n = 0;
    if (at >= count) return;
    float re = res[at % len], im = ims[at / len], x = 0, y = 0;
    for (; n < 255 && x * x + y * y <= 4; n++) {
        float next = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next;
    }
    steps[at] = n;
}

KERNEL gravity(OUT accelerations, IN bodies, SIZES) {
    uint i = INDEX;
    if (i >= count) return;
    float x = bodies[i], y = bodies[count + i], z = bodies[2 * count + i], ax = 0, ay = 0, az = 0;
    for (uint j = 0; j < count; j++) {
        float dx = bodies[j] - x, dy = bodies[count + j] - y, dz = bodies[2 * count + j] - z;
        float squared = dx * dx + dy * dy + dz * dz + 0.01f;
        float pull = bodies[3 * count + j] / (squared * sqrt(squared));
        ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
    accelerations[3 * i] = ax, accelerations[3 * i + 1] = ay, accelerations[3 * i + 2] = az;
}

KERNEL complex_product(GLOBAL float2 *z, const GLOBAL float2 *a, const GLOBAL float2 *b, SIZES) {
    uint i = INDEX;
    if (i >= count) return;
    float2 p = a[i], q = b[i], product;
    product.x = p.x * q.x - p.y * q.y;
    product.y = p.x * q.y + p.y * q.x;
    z[i] = product;
}

// Gives each thread of a team the sum or the maximum of their values.
FUNCTION float join(float value, bool is_sum, LOCAL float *cells) {
    for (uint reach = TEAM / 2; reach > 0; reach /= 2) {
        float other;
#ifndef __OPENCL_VERSION__
        if (reach < 32) other = __shfl_xor_sync(~0u, value, reach);
        else
#endif
        {
            cells[THREAD] = value;
            BARRIER;
            other = cells[THREAD ^ reach];
            BARRIER;
        }
        value = is_sum ? value + other : fmax(value, other);
    }
    return value;
}

// A spare team has an empty row.
#define ROW_OF_TEAM \
    SHARED float cells[BLOCK]; \
    uint lane = THREAD % TEAM, row = INDEX / TEAM, end = row < count ? len : 0; \
    out += (size_t)row * len, x += (size_t)row * len
#define EACH_J for (uint j = lane; j < end; j += TEAM)

KERNEL softmax(OUT out, IN x, SIZES) {
    ROW_OF_TEAM;
    float top = -3e38f, total = 0;
    EACH_J top = fmax(top, x[j]);
    top = join(top, false, cells);
    EACH_J total += out[j] = exp(x[j] - top);
    float scale = 1 / join(total, true, cells);
    EACH_J out[j] *= scale;
}

KERNEL layer_norm(OUT out, IN x, IN gain, IN bias, SIZES) {
    ROW_OF_TEAM;
    float total = 0, squares = 0;
    EACH_J total += x[j];
    float mean = join(total, true, cells) / len;
    EACH_J squares += (x[j] - mean) * (x[j] - mean);
    float scale = 1 / sqrt(join(squares, true, cells) / len + 1e-5f);
    EACH_J out[j] = (x[j] - mean) * scale * gain[j] + bias[j];
}
