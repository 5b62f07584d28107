#pragma once

#include <string>
#include <string_view>

namespace mantissa::train {

/// The entries whose names start with `prefix`, without it.
template <class Map>
Map part_under(std::string_view prefix, const Map& all) {
  Map part;
  for (auto entry = all.lower_bound(std::string(prefix));
       entry != all.end() && entry->first.starts_with(prefix); ++entry)
    part[entry->first.substr(prefix.size())] = entry->second;
  return part;
}

}  // namespace mantissa::train
