#pragma once

#include "common/precision.h"

namespace mantissa::apps {

struct BenchFlags {
  std::string workload = "lenet-b128";
  PrecisionFlags precision;
  double seconds = 2;
  bool json = false;
};

/// Times whole training steps on random inputs, and prints the median.
void bench(const BenchFlags& flags);

}  // namespace mantissa::apps
