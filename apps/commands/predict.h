#pragma once

#include "commands/generate.h"
#include "common/precision.h"

namespace mantissa::apps {

struct PredictFlags {
  std::string run;
  std::vector<std::string> inputs;
  PrecisionFlags precision;
  GenerationFlags generation;
  bool json = false, round_head = false;
};

/// Prints for each input an image file's class, a sentence's translation or a prompt's continuation.
void predict(const PredictFlags& flags);

}  // namespace mantissa::apps
