#pragma once

#include <array>
#include <string_view>

#include "mantissa/core/error.h"

namespace mantissa {

/// The words for an enumeration's values, in their order, as flags and files spell them.
template <class Enum, size_t Count>
struct Names {
  std::string_view kind;
  std::array<std::string_view, Count> words;

  std::string operator[](Enum value) const { return std::string(words.at(static_cast<size_t>(value))); }
  std::string list() const { return join({words.begin(), words.end()}); }

  Enum parse(std::string_view word) const {
    for (size_t i = 0; i < Count; ++i) {
      if (words[i] == word) return static_cast<Enum>(i);
    }
    throw InputError("there is no ", kind, " ", in_quotes(word), "; use one of ", list());
  }
};

}  // namespace mantissa
