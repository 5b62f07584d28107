#include "held_out.h"

#include <algorithm>
#include <map>
#include <set>

#include "mantissa/core/text.h"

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

std::string describe_seen_samples(int64_t seen, int64_t tested, std::string_view samples) {
  return concat(seen, " of the ", tested, " test ", samples,
                " also occur in the training set, which flatters the test figures");
}

}  // namespace mantissa::data
