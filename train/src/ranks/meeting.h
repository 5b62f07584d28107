#pragma once

#include <cstdint>

namespace mantissa::train {

enum class Occasion : uint8_t {
  leaving,
  waiting,
  voting,
  summing,
  broadcasting,
  forward_pass,
  backward_pass
};

/// Returns once all ranks have come on the same occasion with the same `size`, so that what they then
/// exchange cannot hang. It throws if one has left or come for something else. Gives the largest `number`.
int64_t meet(Occasion occasion, int64_t size = 0, int64_t number = 0);

}  // namespace mantissa::train
