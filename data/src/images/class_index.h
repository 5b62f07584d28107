#pragma once

#include <map>
#include <optional>
#include <vector>

#include "unicode.h"

namespace mantissa::data {

/// Finds a class by name, in any Unicode normal form, and in another letter case if only one class matches.
class ClassIndex {
 public:
  explicit ClassIndex(const std::vector<std::string>& names) {
    for (int64_t label = 0; label < std::ssize(names); ++label) {
      exact_[normalized(names[label])] = label;
      any_case_[case_folded(names[label])].push_back(label);
    }
  }

  std::optional<int64_t> find(const std::string& name) const {
    if (const auto found = exact_.find(normalized(name)); found != exact_.end()) return found->second;
    const auto found = any_case_.find(case_folded(name));
    if (found == any_case_.end() || found->second.size() > 1) return {};
    return found->second[0];
  }

 private:
  std::map<std::string, int64_t> exact_;
  std::map<std::string, std::vector<int64_t>> any_case_;
};

}  // namespace mantissa::data
