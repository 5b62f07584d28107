#include "generation/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "mantissa/ops/creation.h"

namespace mantissa::models {

int64_t sample(const GenerationConfig& config, std::span<const float> logits) {
  std::vector<int64_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto is_likelier = [&](int64_t a, int64_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  if (config.top_k > 0 && config.top_k < std::ssize(tokens)) {
    std::nth_element(tokens.begin(), tokens.begin() + config.top_k - 1, tokens.end(), is_likelier);
    // A tie with the last of them stays in too.
    std::erase_if(tokens, [&, least = logits[tokens[config.top_k - 1]]](int64_t token) {
      return logits[token] < least;
    });
  }
  std::sort(tokens.begin(), tokens.end(), is_likelier);

  // The odds are relative to the likeliest token's.
  std::vector<double> odds, totals(tokens.size());
  odds.reserve(tokens.size());
  for (const int64_t token : tokens)
    odds.push_back(std::exp((double{logits[token]} - logits[tokens[0]]) / config.temperature));
  std::partial_sum(odds.begin(), odds.end(), totals.begin());
  size_t kept = 1;
  while (kept < tokens.size() && totals[kept - 1] < config.top_p * totals.back() &&
         odds[kept] >= config.min_p)
    ++kept;
  totals.resize(kept);
  const double drawn = rand({}).item<double>() * totals.back();
  return tokens[std::upper_bound(totals.begin(), totals.end() - 1, drawn) - totals.begin()];
}

}  // namespace mantissa::models
