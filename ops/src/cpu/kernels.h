#pragma once

#include <type_traits>

#include "backend.h"

namespace mantissa::ops::cpu {

// Each line declares a function with the signature that Backend gives it.
#define MANTISSA_KERNEL(name) std::remove_reference_t<decltype(Backend::name)> name
MANTISSA_KERNEL(has_native_products);
MANTISSA_KERNEL(upload);
MANTISSA_KERNEL(fill_random);
MANTISSA_KERNEL(map);
MANTISSA_KERNEL(reduce);
MANTISSA_KERNEL(matmul);
MANTISSA_KERNEL(conv2d);
MANTISSA_KERNEL(conv2d_backward);
MANTISSA_KERNEL(max_pool2d);
MANTISSA_KERNEL(max_pool2d_backward);
MANTISSA_KERNEL(avg_pool2d);
MANTISSA_KERNEL(avg_pool2d_backward);
MANTISSA_KERNEL(softmax);
MANTISSA_KERNEL(softmax_backward);
MANTISSA_KERNEL(classification_loss);
MANTISSA_KERNEL(classification_loss_backward);
MANTISSA_KERNEL(gradient_norm);
MANTISSA_KERNEL(update_parameters);
MANTISSA_KERNEL(advance_schedule);
MANTISSA_KERNEL(update_loss_scale);
#undef MANTISSA_KERNEL

/// Hands bf16 to oneDNN even where it can only emulate it, which is slow. It lets any AVX-512 machine test
/// that path.
void force_onednn_bf16(bool forced);

}  // namespace mantissa::ops::cpu
