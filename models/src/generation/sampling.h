#pragma once

#include "mantissa/models/generation.h"

namespace mantissa::models {

/// Draws a token from logits, of which at least one is finite.
int64_t sample(const GenerationConfig& config, std::span<const float> logits);

}  // namespace mantissa::models
