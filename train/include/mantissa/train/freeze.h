#pragma once

#include <string>
#include <vector>

#include "mantissa/nn/module.h"

namespace mantissa::train {

/// Freezes the layers that the patterns match, and all the layers inside those. The patterns are those of a
/// policy's layer rules, such as "encoder.layers.*.fc1". Frozen batch norms are also put in eval(), so their
/// running statistics are used and stay as they are; dropout still applies. A tied parameter is frozen in
/// all of its layers. It is an InputError, which changes nothing, if a pattern matches no layer or if no
/// parameter would be left to train.
void freeze(nn::ModuleBase& model, const std::vector<std::string>& patterns);

}  // namespace mantissa::train
