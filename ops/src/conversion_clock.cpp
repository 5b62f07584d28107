#include "mantissa/ops/conversion_clock.h"

#include <utility>

namespace mantissa::ops {
namespace {

thread_local ConversionClock* running_clock = nullptr;

}  // namespace

ConversionClock::ConversionClock() : outer_(std::exchange(running_clock, this)) {}

ConversionClock::~ConversionClock() { running_clock = outer_; }

ConversionClock::Lap::Lap(Device device, bool is_conversion) : device_(device) {
  if (!is_conversion || running_clock == nullptr) return;
  synchronize(device);
  clock_ = std::exchange(running_clock, nullptr);
  start_ = std::chrono::steady_clock::now();
}

ConversionClock::Lap::~Lap() {
  if (clock_ != nullptr) running_clock = clock_;
}

void ConversionClock::Lap::finish() const {
  if (clock_ == nullptr) return;
  synchronize(device_);
  clock_->seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace mantissa::ops
