#pragma once

#include "backend.h"

namespace mantissa::ops::cpu {

MANTISSA_BACKEND_MEMBERS(MANTISSA_DECLARE_KERNEL)

/// Hands bf16 to oneDNN even where it can only emulate it, which is slow. It lets any AVX-512 machine test
/// that path.
void force_onednn_bf16(bool forced);

}  // namespace mantissa::ops::cpu
