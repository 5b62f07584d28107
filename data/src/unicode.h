#pragma once

#include <string>

// Text that is not UTF-8, as a file's name may be, comes back as it is.

namespace mantissa::data {

/// One of Unicode's normal forms. macOS stores names decomposed, and most other systems composed.
struct NormalForm {
  bool composed = true;
  bool compatible = false;  ///< As in NFKC and NFKD.
};

std::string normalized(const std::string& text, NormalForm form = {});
std::string in_lower_case(const std::string& text);
/// Equal for texts that differ only in letter case or composition.
std::string case_folded(const std::string& text);

}  // namespace mantissa::data
