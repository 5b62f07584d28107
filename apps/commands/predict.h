#pragma once

#include "common/precision.h"

namespace mantissa::apps {

struct PredictFlags {
  std::string run;
  std::vector<std::string> inputs;
  PrecisionFlags precision;
  bool json = false;
};

/// Prints a line for each input: an image file's class, or a sentence's translation.
void predict(const PredictFlags& flags);

}  // namespace mantissa::apps
