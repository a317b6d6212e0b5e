// Sits in front of the OpenCL loader, and makes a CPU driver act like a GPU's.
//
// A CPU driver maps in place, which hides a missing map or unmap. Here a buffer never
// shares memory with the host: a map copies out, and only an unmap for writing copies
// back. A command on a buffer that is mapped against the rules aborts.
//
// With STRICT_DISCRETE set, the device is not unified. It never has SVM. Calls that are
// not defined here resolve to the loader, which this library is linked against.

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEVICE_BYTES = 64 << 20,
    MEM_OBJECT_ALLOCATION_FAILURE = -4,
    OUT_OF_RESOURCES = -5,
    DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    DEVICE_SVM_CAPABILITIES = 0x1053,
    MEM_HOST_PTR = 0x1103,
    MEM_MAP_COUNT = 0x1104,
    EVENT_STATUS = 0x11d3,
    USE_HOST_PTR = 1 << 3,
    COPY_HOST_PTR = 1 << 5,
    MAP_READ = 1,
};

#define REAL(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))
#define EVENTS uint32_t count, void *const *waits, void **event

typedef struct Buffer {
    struct Buffer *next;
    void *mem;
    size_t size;
    char *host;   // The pointer given with USE_HOST_PTR.
    char *mapped; // The bytes from `offset` on. Only one mapping is allowed at a time.
    size_t offset, mapped_size;
    int writable;
} Buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer *buffers;
static atomic_long live, countdown;
static atomic_int spoils;
static void *_Atomic spoilt;

// Makes the `calls`th call from now fail, and returns what was left of the last count.
long strict_fail_call(long calls) { return atomic_exchange(&countdown, calls); }

// Makes the next fill's event report that the command failed, while its queue goes on.
void strict_spoil_fill(void) { spoils = 1; }

long strict_live_buffers(void) { return live; }

static int fails(void) { return atomic_fetch_sub(&countdown, 1) == 1; }

static void require(int holds, const char *rule) {
    if (!holds) {
        fprintf(stderr, "strict OpenCL driver: %s\n", rule);
        abort();
    }
}

// Removes the record too if `remove` is set.
static Buffer *find(void *mem, int remove) {
    pthread_mutex_lock(&lock);
    Buffer **link = &buffers;
    while (*link && (*link)->mem != mem) link = &(*link)->next;
    Buffer *found = *link;
    if (found && remove) *link = found->next;
    pthread_mutex_unlock(&lock);
    require(found != NULL, "the buffer is unknown");
    return found;
}

static void use(void *mem, int writes) {
    Buffer *buffer = find(mem, 0);
    require(!buffer->mapped || !(writes || buffer->writable), "a command uses a mapped buffer");
}

static void destroyed(void *mem, void *unused) {
    (void)unused;
    Buffer *buffer = find(mem, 1);
    // A driver reclaims a mapping whose unmap was made to fail.
    if (!buffer->host) free(buffer->mapped);
    free(buffer);
    live--;
}

int clGetDeviceInfo(void *device, uint32_t name, size_t size, void *value, size_t *written) {
    int status = REAL(clGetDeviceInfo)(device, name, size, value, written);
    int hidden = name == DEVICE_SVM_CAPABILITIES ||
                 (name == DEVICE_HOST_UNIFIED_MEMORY && getenv("STRICT_DISCRETE"));
    if (value && hidden) memset(value, 0, size);
    return status;
}

int clRetainEvent(void *event);

int clGetEventInfo(void *event, uint32_t name, size_t size, void *value, size_t *written) {
    int status = REAL(clGetEventInfo)(event, name, size, value, written);
    if (value && name == EVENT_STATUS && event == spoilt) *(int *)value = OUT_OF_RESOURCES;
    return status;
}

int clGetMemObjectInfo(void *mem, uint32_t name, size_t size, void *value, size_t *written) {
    int status = REAL(clGetMemObjectInfo)(mem, name, size, value, written);
    if (value && name == MEM_HOST_PTR) *(void **)value = find(mem, 0)->host;
    if (value && name == MEM_MAP_COUNT) *(uint32_t *)value = find(mem, 0)->mapped != NULL;
    return status;
}

int clSetMemObjectDestructorCallback(void *mem, void (*callback)(void *, void *), void *data) {
    return fails() ? OUT_OF_RESOURCES : REAL(clSetMemObjectDestructorCallback)(mem, callback, data);
}

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status) {
    if (fails()) return *status = OUT_OF_RESOURCES, NULL;
    int uses_host = flags & USE_HOST_PTR;
    if (uses_host) flags ^= USE_HOST_PTR | COPY_HOST_PTR;
    void *mem = REAL(clCreateBuffer)(context, flags, size, host, status);
    if (!mem) return NULL;
    Buffer *buffer = malloc(sizeof *buffer);
    pthread_mutex_lock(&lock);
    *buffer = (Buffer){.next = buffers, .mem = mem, .size = size, .host = uses_host ? host : NULL};
    buffers = buffer;
    pthread_mutex_unlock(&lock);
    live++;
    REAL(clSetMemObjectDestructorCallback)(mem, destroyed, NULL);
    return mem;
}

int clEnqueueReadBuffer(void *queue, void *mem, uint32_t blocks, size_t offset, size_t size,
                        void *host, EVENTS) {
    use(mem, 0);
    if (fails()) return OUT_OF_RESOURCES;
    return REAL(clEnqueueReadBuffer)(queue, mem, blocks, offset, size, host, count, waits, event);
}

int clEnqueueWriteBuffer(void *queue, void *mem, uint32_t blocks, size_t offset, size_t size,
                         const void *host, EVENTS) {
    use(mem, 1);
    if (fails()) return OUT_OF_RESOURCES;
    return REAL(clEnqueueWriteBuffer)(queue, mem, blocks, offset, size, host, count, waits, event);
}

int clEnqueueCopyBuffer(void *queue, void *source, void *target, size_t from, size_t to,
                        size_t size, EVENTS) {
    use(source, 0);
    use(target, 1);
    if (fails()) return OUT_OF_RESOURCES;
    return REAL(clEnqueueCopyBuffer)(queue, source, target, from, to, size, count, waits, event);
}

int clEnqueueFillBuffer(void *queue, void *mem, const void *pattern, size_t period, size_t offset,
                        size_t size, EVENTS) {
    use(mem, 1);
    if (fails()) return OUT_OF_RESOURCES;
    int status =
        REAL(clEnqueueFillBuffer)(queue, mem, pattern, period, offset, size, count, waits, event);
    if (atomic_exchange(&spoils, 0)) {
        // Retained, so that no later event has its address.
        REAL(clRetainEvent)(spoilt = *event);
    }
    return status;
}

// A GPU's driver finds a buffer's memory only when a command needs it.
int clEnqueueMigrateMemObjects(void *queue, uint32_t len, void *const *mems, uint64_t flags,
                               EVENTS) {
    if (find(*mems, 0)->size > DEVICE_BYTES) return MEM_OBJECT_ALLOCATION_FAILURE;
    return REAL(clEnqueueMigrateMemObjects)(queue, len, mems, flags, count, waits, event);
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t rank, const size_t *offset,
                           const size_t *global, const size_t *local, EVENTS) {
    if (fails()) return OUT_OF_RESOURCES;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, count, waits, event);
}

void *clEnqueueMapBuffer(void *queue, void *mem, uint32_t blocks, uint64_t flags, size_t offset,
                         size_t size, EVENTS, int *status) {
    (void)blocks;
    Buffer *buffer = find(mem, 0);
    require(!buffer->mapped, "a second mapping");
    if (fails()) return *status = OUT_OF_RESOURCES, NULL;
    buffer->mapped = buffer->host ? buffer->host + offset : aligned_alloc(128, (size | 127) + 1);
    buffer->offset = offset;
    buffer->mapped_size = size;
    buffer->writable = flags != MAP_READ;
    *status = REAL(clEnqueueReadBuffer)(queue, mem, 1, offset, size, buffer->mapped, count, waits, event);
    return buffer->mapped;
}

int clEnqueueUnmapMemObject(void *queue, void *mem, void *mapped, EVENTS) {
    Buffer *buffer = find(mem, 0);
    size_t offset = buffer->offset, size = buffer->mapped_size;
    require(mapped && mapped == buffer->mapped, "an unmap of what is not mapped");
    if (fails()) return OUT_OF_RESOURCES;
    int status;
    if (buffer->writable) {
        status = REAL(clEnqueueWriteBuffer)(queue, mem, 1, offset, size, mapped, count, waits, event);
    } else {
        char *truth = malloc(size);
        status = REAL(clEnqueueReadBuffer)(queue, mem, 1, offset, size, truth, count, waits, event);
        require(!memcmp(truth, mapped, size), "a buffer changed while it was mapped for reading");
        free(truth);
    }
    if (!buffer->host) free(memset(mapped, 0xdb, size));
    buffer->mapped = NULL;
    return status;
}
