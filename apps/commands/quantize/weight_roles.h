#pragma once

#include <map>
#include <string>

#include "mantissa/nn/safetensors.h"
#include "mantissa/ops/quantize.h"

namespace mantissa::apps {

/// What a recipe would do with one tensor of a file.
struct WeightRole {
  ops::BlockAxes axes;
  std::string why_not_rounded;  ///< Empty for a weight that a recipe would round.
};

/// Judged from names, shapes and metadata, as the file comes without its model.
std::map<std::string, WeightRole> weight_roles(const nn::Safetensors& file);

}  // namespace mantissa::apps
