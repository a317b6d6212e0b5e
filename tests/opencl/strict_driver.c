// Sits in front of the OpenCL loader, and makes a CPU driver act like a GPU's.
//
// A CPU driver maps in place, which hides a missing map or unmap. Here a buffer never
// shares memory with the host: a map copies out, and only an unmap for writing copies
// back. It aborts on what the specification leaves undefined: a command on a buffer that is
// mapped against the rules, or one that writes a buffer and uses a sub-buffer that overlaps
// it. It also aborts on a call from a forked child.
//
// With STRICT_DISCRETE set, the device is not unified. With STRICT_MALI, it is Arm's GPU. It
// never has SVM. Calls that are not defined here resolve to the loader, which this library
// is linked against.

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEVICE_BYTES = 64 << 20,
    MEM_OBJECT_ALLOCATION_FAILURE = -4,
    OUT_OF_RESOURCES = -5,
    DEVICE_TYPE = 0x1000,
    DEVICE_VENDOR_ID = 0x1001,
    DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    DEVICE_SVM_CAPABILITIES = 0x1053,
    MEM_HOST_PTR = 0x1103,
    MEM_MAP_COUNT = 0x1104,
    ARG_ADDRESS_QUALIFIER = 0x1196,
    ARG_TYPE_QUALIFIER = 0x1199,
    ARG_ADDRESS_GLOBAL = 0x119b,
    ARG_TYPE_CONST = 1,
    EVENT_STATUS = 0x11d3,
    USE_HOST_PTR = 1 << 3,
    ALLOC_HOST_PTR = 1 << 4,
    COPY_HOST_PTR = 1 << 5,
    MAP_READ = 1,
    TYPE_GPU = 1 << 2,
    ARM = 0x13b5,
    MAX_ARGS = 64,
};

#define REAL(name) ((__typeof__(&name))real(#name))
#define EVENTS uint32_t count, void *const *waits, void **event

typedef struct Mapping {
    struct Mapping *next;
    char *start;
    size_t offset, size;
    int writable;
} Mapping;

typedef struct Buffer {
    struct Buffer *next;
    void *mem;
    void *root; // Itself, or the parent of a sub-buffer.
    size_t origin, size;
    char *host; // The pointer given with USE_HOST_PTR.
    Mapping *mappings;
} Buffer;

typedef struct Kernel {
    struct Kernel *next;
    void *kernel;
    void *args[MAX_ARGS]; // Null unless it is a global buffer.
    int writes[MAX_ARGS];
} Kernel;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer *buffers;
static Kernel *kernels;
static pid_t process;
static atomic_long live, countdown, unflushed, copied, shared;
static atomic_int hoards;
static atomic_int spoils;
static void *_Atomic spoilt;

// Makes the `calls`th call from now fail, and returns what was left of the last count.
long strict_fail_call(long calls) { return atomic_exchange(&countdown, calls); }

// Makes the next fill's event report that the command failed, while its queue goes on.
void strict_spoil_fill(void) { spoils = 1; }

long strict_live_buffers(void) { return live; }

// The commands since the last flush, which a driver need not have started.
long strict_unflushed_commands(void) { return unflushed; }

// The bytes that were moved to keep USE_HOST_PTR memory and its buffer alike.
long strict_copied_bytes(void) { return copied; }

// How many buffers were made with ALLOC_HOST_PTR.
long strict_shared_buffers(void) { return shared; }

// Makes the driver keep every later buffer for good, as a slow sweep would seem to.
void strict_hoard_buffers(void) { hoards = 1; }

__attribute__((constructor)) static void loaded(void) { process = getpid(); }

static int fails(void) { return atomic_fetch_sub(&countdown, 1) == 1; }

static void require(int holds, const char *rule) {
    if (!holds) {
        fprintf(stderr, "strict OpenCL driver: %s\n", rule);
        abort();
    }
}

static void *real(const char *name) {
    require(getpid() == process, "a call from a forked child");
    if (!strncmp(name, "clEnqueue", 9)) unflushed++;
    if (!strcmp(name, "clFlush")) unflushed = 0;
    return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name);
}

#define FORWARD(name) int name(void *object) { return REAL(name)(object); }
FORWARD(clFinish)
FORWARD(clFlush)
FORWARD(clReleaseCommandQueue)
FORWARD(clReleaseContext)
FORWARD(clReleaseEvent)
FORWARD(clReleaseKernel)
FORWARD(clReleaseMemObject)
FORWARD(clReleaseProgram)
FORWARD(clRetainEvent)
FORWARD(clRetainMemObject)

// Removes the record too if `remove` is set.
static Buffer *lookup(void *mem, int remove) {
    pthread_mutex_lock(&lock);
    Buffer **link = &buffers;
    while (*link && (*link)->mem != mem) link = &(*link)->next;
    Buffer *found = *link;
    if (found && remove) *link = found->next;
    pthread_mutex_unlock(&lock);
    return found;
}

static Buffer *find(void *mem) {
    Buffer *found = lookup(mem, 0);
    require(found != NULL, "the buffer is unknown");
    return found;
}

static int overlap(size_t start, size_t size, size_t other, size_t other_size) {
    return start < other + other_size && other < start + size;
}

// Whether a mapping of these bytes of `root` conflicts with reading or writing them.
static int is_held(void *root, size_t start, size_t size, int writes) {
    int held = 0;
    pthread_mutex_lock(&lock);
    for (Buffer *buffer = buffers; buffer; buffer = buffer->next)
        for (Mapping *map = buffer->mappings; map && buffer->root == root; map = map->next)
            held |= (writes || map->writable) &&
                    overlap(start, size, buffer->origin + map->offset, map->size);
    pthread_mutex_unlock(&lock);
    return held;
}

static void use(void *mem, int writes) {
    require(!is_held(find(mem)->root, 0, SIZE_MAX, writes), "a command uses a mapped buffer");
}

static void use_beside(void *written, void *other) {
    Buffer *a = find(written), *b = find(other);
    require(a == b || a->root != b->root || !overlap(a->origin, a->size, b->origin, b->size),
            "a command writes one of two overlapping buffers");
}

static void destroyed(void *mem, void *unused) {
    (void)unused;
    Buffer *buffer = lookup(mem, 1);
    // A driver reclaims a mapping whose unmap was made to fail.
    for (Mapping *map; (map = buffer->mappings); free(map)) {
        buffer->mappings = map->next;
        if (!buffer->host) free(map->start);
    }
    free(buffer);
    live--;
}

int clGetDeviceInfo(void *device, uint32_t name, size_t size, void *value, size_t *written) {
    int status = REAL(clGetDeviceInfo)(device, name, size, value, written);
    int hidden = name == DEVICE_SVM_CAPABILITIES ||
                 (name == DEVICE_HOST_UNIFIED_MEMORY && getenv("STRICT_DISCRETE"));
    if (value && hidden) memset(value, 0, size);
    if (value && getenv("STRICT_MALI")) {
        if (name == DEVICE_TYPE) *(uint64_t *)value = TYPE_GPU;
        if (name == DEVICE_VENDOR_ID) *(uint32_t *)value = ARM;
    }
    return status;
}

int clGetEventInfo(void *event, uint32_t name, size_t size, void *value, size_t *written) {
    int status = REAL(clGetEventInfo)(event, name, size, value, written);
    if (value && name == EVENT_STATUS && event == spoilt) *(int *)value = OUT_OF_RESOURCES;
    return status;
}

int clGetMemObjectInfo(void *mem, uint32_t name, size_t size, void *value, size_t *written) {
    int status = REAL(clGetMemObjectInfo)(mem, name, size, value, written);
    if (value && name == MEM_HOST_PTR) *(void **)value = find(mem)->host;
    if (value && name == MEM_MAP_COUNT) *(uint32_t *)value = find(mem)->mappings != NULL;
    return status;
}

int clSetMemObjectDestructorCallback(void *mem, void (*callback)(void *, void *), void *data) {
    return fails() ? OUT_OF_RESOURCES : REAL(clSetMemObjectDestructorCallback)(mem, callback, data);
}

static void *note(Buffer record) {
    Buffer *buffer = memcpy(malloc(sizeof record), &record, sizeof record);
    pthread_mutex_lock(&lock);
    buffer->next = buffers;
    buffers = buffer;
    pthread_mutex_unlock(&lock);
    live++;
    REAL(clSetMemObjectDestructorCallback)(record.mem, destroyed, NULL);
    if (hoards) clRetainMemObject(record.mem);
    return record.mem;
}

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status) {
    if (fails()) return *status = OUT_OF_RESOURCES, NULL;
    int uses_host = flags & USE_HOST_PTR;
    if (uses_host) flags ^= USE_HOST_PTR | COPY_HOST_PTR;
    void *mem = REAL(clCreateBuffer)(context, flags, size, host, status);
    if (!mem) return NULL;
    if (uses_host) copied += size;
    if (flags & ALLOC_HOST_PTR) shared++;
    return note((Buffer){.mem = mem, .root = mem, .size = size, .host = uses_host ? host : NULL});
}

void *clCreateSubBuffer(void *root, uint64_t flags, uint32_t kind, const size_t region[2],
                        int *status) {
    void *mem = REAL(clCreateSubBuffer)(root, flags, kind, region, status);
    if (!mem) return NULL;
    char *host = find(root)->host ? find(root)->host + region[0] : NULL;
    return note(
        (Buffer){.mem = mem, .root = root, .origin = region[0], .size = region[1], .host = host});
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
    use_beside(target, source);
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
    if (find(*mems)->size > DEVICE_BYTES) return MEM_OBJECT_ALLOCATION_FAILURE;
    return REAL(clEnqueueMigrateMemObjects)(queue, len, mems, flags, count, waits, event);
}

// Every program describes its parameters, which tells what a kernel may write.
int clBuildProgram(void *program, uint32_t len, void *const *devices, const char *options,
                   void *callback, void *data) {
    char all[4096];
    snprintf(all, sizeof all, "-cl-kernel-arg-info %s", options ? options : "");
    return REAL(clBuildProgram)(program, len, devices, all, callback, data);
}

static Kernel *arguments_of(void *kernel) {
    pthread_mutex_lock(&lock);
    Kernel *found = kernels;
    while (found && found->kernel != kernel) found = found->next;
    if (!found) {
        found = malloc(sizeof *found);
        *found = (Kernel){.next = kernels, .kernel = kernel};
        kernels = found;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void *clCreateKernel(void *program, const char *name, int *status) {
    void *kernel = REAL(clCreateKernel)(program, name, status);
    Kernel *record = arguments_of(kernel);
    memset(record->args, 0, sizeof record->args);
    return kernel;
}

int clGetKernelArgInfo(void *kernel, uint32_t index, uint32_t name, size_t size, void *value,
                       size_t *written);

int clSetKernelArg(void *kernel, uint32_t index, size_t size, const void *value) {
    uint32_t space = 0;
    uint64_t type = 0;
    REAL(clGetKernelArgInfo)(kernel, index, ARG_ADDRESS_QUALIFIER, sizeof space, &space, NULL);
    REAL(clGetKernelArgInfo)(kernel, index, ARG_TYPE_QUALIFIER, sizeof type, &type, NULL);
    if (space == ARG_ADDRESS_GLOBAL && index < MAX_ARGS) {
        void *mem = *(void *const *)value;
        arguments_of(kernel)->args[index] = lookup(mem, 0) ? mem : NULL;
        arguments_of(kernel)->writes[index] = !(type & ARG_TYPE_CONST);
    }
    return REAL(clSetKernelArg)(kernel, index, size, value);
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t rank, const size_t *offset,
                           const size_t *global, const size_t *local, EVENTS) {
    Kernel *record = arguments_of(kernel);
    for (int one = 0; one < MAX_ARGS; one++) {
        if (!record->args[one]) continue;
        use(record->args[one], record->writes[one]);
        for (int other = 0; other < MAX_ARGS && record->writes[one]; other++)
            if (record->args[other]) use_beside(record->args[one], record->args[other]);
    }
    if (fails()) return OUT_OF_RESOURCES;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, count, waits, event);
}

void *clEnqueueMapBuffer(void *queue, void *mem, uint32_t blocks, uint64_t flags, size_t offset,
                         size_t size, EVENTS, int *status) {
    (void)blocks;
    Buffer *buffer = find(mem);
    int writable = flags != MAP_READ;
    require(!is_held(buffer->root, buffer->origin + offset, size, writable), "mappings overlap");
    if (fails()) return *status = OUT_OF_RESOURCES, NULL;
    char *start = buffer->host ? buffer->host + offset : aligned_alloc(128, (size | 127) + 1);
    if (buffer->host) copied += size;
    Mapping *map = malloc(sizeof *map);
    pthread_mutex_lock(&lock);
    *map = (Mapping){buffer->mappings, start, offset, size, writable};
    buffer->mappings = map;
    pthread_mutex_unlock(&lock);
    *status = REAL(clEnqueueReadBuffer)(queue, mem, 1, offset, size, start, count, waits, event);
    return start;
}

int clEnqueueUnmapMemObject(void *queue, void *mem, void *start, EVENTS) {
    if (fails()) return OUT_OF_RESOURCES;
    Buffer *buffer = find(mem);
    pthread_mutex_lock(&lock);
    Mapping **link = &buffer->mappings;
    while (*link && (*link)->start != start) link = &(*link)->next;
    Mapping *map = *link;
    require(map != NULL, "an unmap of what is not mapped");
    *link = map->next;
    pthread_mutex_unlock(&lock);
    size_t offset = map->offset, size = map->size;
    int status;
    if (map->writable) {
        status = REAL(clEnqueueWriteBuffer)(queue, mem, 1, offset, size, start, count, waits, event);
    } else {
        char *truth = malloc(size);
        status = REAL(clEnqueueReadBuffer)(queue, mem, 1, offset, size, truth, count, waits, event);
        require(!memcmp(truth, start, size), "a buffer changed while it was mapped for reading");
        free(truth);
    }
    if (!buffer->host) free(memset(start, 0xdb, size));
    free(map);
    return status;
}
