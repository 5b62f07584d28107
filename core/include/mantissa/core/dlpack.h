#pragma once

#include "mantissa/core/tensor.h"

struct DLManagedTensor;  // From <dlpack/dlpack.h>.

// Tensors pass to and from other libraries without a copy: both then see the same memory, which lives until
// the last of them lets go. Neither direction records history.
//
// A write by the other library is invisible to a tensor's version, so follow it with mutable_bytes(). On a
// GPU, that library must have finished its work on the memory before it hands it over or lets it go.

namespace mantissa {

/// The receiver must call its deleter once. It waits for the GPU, so that the values are there.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes over `managed`. If it throws, as for a dtype or a device that tensors do not have, or a negative
/// stride, `managed` is still the caller's.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace mantissa
