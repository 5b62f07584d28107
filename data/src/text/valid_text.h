#pragma once

#include <string>

namespace mantissa::data {

/// With U+FFFD for the bytes that make no character, as a model may stop inside one.
std::string valid_text(std::string bytes);
/// The same with spaces for line ends.
std::string one_line(std::string bytes);

}  // namespace mantissa::data
