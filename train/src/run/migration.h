#pragma once

#include "mantissa/train/trainer.h"

// Goes on from a checkpoint of version 1, whose run had the same tensors but some other arithmetic.

namespace mantissa::train {

/// The `saved` policy, as JSON. If it was the `mxfp4` preset and `current` is too, it gets that correction.
std::string policy_after_version_1(const std::string& saved, const amp::Policy& current);

/// Prints a note for each correction that it sees change a step.
std::unique_ptr<Observer> corrections_since_version_1(const std::string& saved_policy,
                                                      const Trainer& trainer);

}  // namespace mantissa::train
