#pragma once

#include <cstdint>

namespace mantissa::train {

enum class Collective : uint8_t {
  leaving,
  waiting,
  voting,
  summing,
  broadcasting,
  forward_pass,
  backward_pass
};

/// Returns once all ranks are about to run the same collective with the same `size`, so that it cannot hang.
/// It throws if one has left or is about to run another. Gives the largest `number`.
int64_t agree_on_collective(Collective collective, int64_t size = 0, int64_t number = 0);

}  // namespace mantissa::train
