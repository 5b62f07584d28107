#include "held_out.h"

#include <algorithm>
#include <map>
#include <set>

#include "mantissa/core/error.h"

namespace mantissa::data {

std::vector<bool> held_out_by_content(std::span<const HashedSample> samples, double share, size_t most) {
  std::map<int64_t, uint32_t> highest_of_class;
  for (const auto& [hash, label] : samples) highest_of_class[label] = std::max(highest_of_class[label], hash);
  std::set<uint32_t> needed;
  for (const auto& [label, hash] : highest_of_class) needed.insert(hash);

  std::set<uint32_t> held;
  for (const HashedSample& sample : samples) {
    if (!needed.contains(sample.hash)) held.insert(sample.hash);
    if (held.size() > most || (held.size() > 1 && *held.rbegin() >= share * 0x1p32))
      held.erase(std::prev(held.end()));
  }
  std::vector<bool> is_held;
  for (const HashedSample& sample : samples) is_held.push_back(held.contains(sample.hash));
  return is_held;
}

std::vector<bool> held_out_for_validation(std::vector<HashedSample> samples, double fraction) {
  if (!(fraction > 0 && fraction < 1))
    throw InputError("the validation fraction must be at least 0 and below 1, but is ", fraction);
  // The test set may have taken the lowest hashes. An odd factor spreads the rest over the whole range.
  for (HashedSample& sample : samples) sample.hash *= 0x9E3779B1U;
  std::vector<bool> is_held = held_out_by_content(samples, fraction, samples.size());
  if (std::ranges::count(is_held, true) == 0)
    throw InputError("there are too few distinct training samples to hold out some for validation");
  return is_held;
}

std::string describe_seen_samples(int64_t seen, int64_t measured, std::string_view samples,
                                  const SetNames& sets) {
  return concat(seen, " of the ", measured, " ", sets.measured, " ", samples, " also occur in the ",
                sets.other, " set, which flatters the ", sets.measured, " figures");
}

}  // namespace mantissa::data
