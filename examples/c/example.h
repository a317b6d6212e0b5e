/* The functions of src/lib.rs, which documents them. */
#ifndef DEVBUF_EXAMPLE_H
#define DEVBUF_EXAMPLE_H

#include <dlpack/dlpack.h>

const char *example_last_error(void);
DLManagedTensorVersioned *example_counting(size_t rows, size_t columns);
DLManagedTensorVersioned *example_transpose(DLManagedTensorVersioned *tensor);
float example_sum_legacy(DLManagedTensor *tensor);
int example_scale(const DLTensor *tensor, float factor);
float example_lend(void (*callback)(const DLTensor *tensor));

#endif
