#pragma once

#include "mantissa/amp/policy.h"

namespace mantissa::amp {

/// A published recipe, with the dtype and level that it runs over.
struct Preset {
  std::string_view name;
  Recipe recipe;
  DType dtype = DType::bf16;
  OptLevel level = OptLevel::O1;
};

const std::vector<Preset>& presets();

}  // namespace mantissa::amp
