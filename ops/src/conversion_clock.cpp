#include "mantissa/ops/conversion_clock.h"

#include "mantissa/core/context.h"

namespace mantissa::ops {

ConversionClock::ConversionClock() : guard_(mantissa::detail::context().conversion_clocks, this) {}

ConversionClock::Lap::Lap(Device device, bool is_conversion) : device_(device) {
  ConversionClock* clock =
      is_conversion ? mantissa::detail::context().conversion_clocks.innermost_or(nullptr) : nullptr;
  if (clock == nullptr || clock->is_in_lap_) return;
  synchronize(device);
  clock_ = clock;
  clock_->is_in_lap_ = true;
  start_ = std::chrono::steady_clock::now();
}

ConversionClock::Lap::~Lap() {
  if (clock_ != nullptr) clock_->is_in_lap_ = false;
}

void ConversionClock::Lap::finish() const {
  if (clock_ == nullptr) return;
  synchronize(device_);
  clock_->seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace mantissa::ops
