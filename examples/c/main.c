/* Produces and consumes tensors through the example library. tests/program.rs builds and runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "example.h"

#define CHECK(condition)                                                                 \
    do {                                                                                 \
        if (!(condition)) {                                                              \
            fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, example_last_error()); \
            exit(1);                                                                     \
        }                                                                                \
    } while (0)

static float values[] = {1, 2, 3, 4, 5, 6};
static int64_t shape[] = {2, 3};
static int deletions;

static void delete_versioned(DLManagedTensorVersioned *tensor) {
    deletions++;
    free(tensor);
}

static void delete_legacy(DLManagedTensor *tensor) {
    deletions++;
    free(tensor);
}

static DLTensor matrix(uint8_t code) {
    return (DLTensor){.data = values, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {code, 32, 1}, .shape = shape};
}

static DLManagedTensorVersioned *produce(uint8_t code) {
    DLManagedTensorVersioned *tensor = malloc(sizeof *tensor);
    CHECK(tensor);
    *tensor = (DLManagedTensorVersioned){
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .deleter = delete_versioned,
        .dl_tensor = matrix(code),
    };
    return tensor;
}

static void consume_a_rust_tensor(void) {
    DLManagedTensorVersioned *owned = example_counting(2, 3);
    CHECK(owned && owned->version.major == DLPACK_MAJOR_VERSION);
    CHECK(owned->flags == DLPACK_FLAG_BITMASK_IS_COPIED);
    DLTensor *tensor = &owned->dl_tensor;
    CHECK(tensor->device.device_type == kDLCPU && tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32);
    CHECK(tensor->ndim == 2 && tensor->shape[1] == 3 && tensor->strides[0] == 3);
    CHECK(example_scale(tensor, 10) == 0 && ((float *)tensor->data)[5] == 50);
    owned->deleter(owned);
}

static void round_trip_a_c_tensor(void) {
    DLManagedTensorVersioned *back = example_transpose(produce(kDLFloat));
    CHECK(back && back->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    CHECK(back->dl_tensor.data == values && back->dl_tensor.shape[0] == 3 && back->dl_tensor.strides[1] == 3);
    CHECK(deletions == 0);
    back->deleter(back);
    CHECK(deletions == 1);

    CHECK(!example_transpose(produce(kDLInt)) && strstr(example_last_error(), "holds i32"));
    CHECK(deletions == 2);

    DLManagedTensor *legacy = malloc(sizeof *legacy);
    CHECK(legacy);
    *legacy = (DLManagedTensor){.dl_tensor = matrix(kDLFloat), .deleter = delete_legacy};
    CHECK(example_sum_legacy(legacy) == 21 && deletions == 3);
}

static void write_squares(const DLTensor *tensor) {
    for (int64_t i = 0; i < tensor->shape[0]; i++) ((float *)tensor->data)[i] = (float)(i * i);
}

int main(void) {
    consume_a_rust_tensor();
    round_trip_a_c_tensor();
    CHECK(example_lend(write_squares) == 5);
    puts("exchanged");
    return 0;
}
