#include "tasks/mixup.h"

#include <cmath>
#include <random>

#include "mantissa/autograd/functions.h"
#include "mantissa/core/philox.h"

namespace mantissa::train {

double mixup_lambda(double alpha, uint64_t seed, int64_t epoch, int64_t batch) {
  // Flips and crops read the start of this sequence, a block for each image.
  constexpr uint64_t past_all_images = uint64_t{1} << 62;
  const RandomSequence sequence{seed, RandomStream::augmentation, static_cast<uint32_t>(epoch),
                                past_all_images};
  std::mt19937_64 engine(below(UINT64_MAX, sequence.block(batch)));
  // Gamma(alpha) is Gamma(alpha + 1) U^(1 / alpha). For a small alpha that underflows, but not its logarithm.
  const auto log_of_gamma = [&] {
    const double larger = std::gamma_distribution<double>(alpha + 1)(engine);
    return std::log(larger) - std::exponential_distribution<double>()(engine) / alpha;
  };
  const double own = log_of_gamma();
  return 1 / (1 + std::exp(log_of_gamma() - own));
}

Tensor mixup_partners(const Tensor& samples) {
  const int64_t last = samples.size(0) - 1;
  return last == 0 ? samples : cat({slice(samples, 0, last, last + 1), slice(samples, 0, 0, last)});
}

}  // namespace mantissa::train
