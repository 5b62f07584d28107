#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "mantissa/core/device.h"

namespace mantissa::rates {

struct Setup {
  Device device;
  bool is_small;  ///< Sizes that show only that the program works.
};

using Call = std::function<void()>;

struct Timing {
  double ms;
  int64_t launches;  ///< Outside graphs.
};

/// The median cost of a call that `prepare` makes, which is not itself timed. Calls are queued several at a
/// time, so that the host prepares one launch while the device runs another.
inline Timing time_calls(const Setup& setup, const std::function<Call()>& prepare) {
  using Clock = std::chrono::steady_clock;
  const int queued = setup.is_small ? 1 : 10;
  const int samples = setup.is_small ? 1 : 5;
  std::vector<Timing> timings;
  for (int sample = 0; sample < samples; ++sample) {
    std::vector<Call> calls(queued);
    std::ranges::generate(calls, prepare);
    synchronize(setup.device);
    const int64_t launches = device_stats(setup.device).launches;
    const Clock::time_point start = Clock::now();
    for (const Call& call : calls) call();
    synchronize(setup.device);
    timings.push_back({std::chrono::duration<double, std::milli>(Clock::now() - start).count() / queued,
                       (device_stats(setup.device).launches - launches) / queued});
  }
  std::ranges::sort(timings, {}, &Timing::ms);
  return timings[samples / 2];
}

/// Prints a line of JSON for a plain copy, and then one for each kernel that memory should bound.
void time_kernels(const Setup& setup);
/// Prints a line of JSON for the training step of a transformer that is wide enough for FP8 to pay.
void time_transformer(const Setup& setup, const std::string& precision);

}  // namespace mantissa::rates
