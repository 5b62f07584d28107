#pragma once

#include <chrono>

#include "mantissa/core/device.h"
#include "mantissa/core/guard_stack.h"

namespace mantissa::ops {

/// While it lives, adds up the time that this thread spends on changing formats: in casts between floating
/// dtypes, which include the widening of an emulated product's operands, and in quantisers. It makes a GPU
/// wait around each.
class ConversionClock {
 public:
  ConversionClock();

  double seconds() const { return seconds_; }

  /// For kernels: counts its lifetime, if there is a clock and no outer Lap is counting.
  class Lap {
   public:
    explicit Lap(Device device, bool is_conversion = true);
    ~Lap();
    Lap(const Lap&) = delete;
    Lap& operator=(const Lap&) = delete;

    /// Call once the work is asked for. A GPU's wait can throw, so the destructor cannot do it.
    void finish() const;

   private:
    ConversionClock* clock_ = nullptr;
    Device device_;
    std::chrono::steady_clock::time_point start_;
  };

 private:
  double seconds_ = 0;
  bool is_in_lap_ = false;
  GuardStack<ConversionClock*>::Guard guard_;
};

}  // namespace mantissa::ops
