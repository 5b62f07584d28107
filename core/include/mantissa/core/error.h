#pragma once

#include <stdexcept>

#include "mantissa/core/text.h"

namespace mantissa {

/// Everything the library throws. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  /// Joins its arguments as concat() does. Inlined, that would slow every function that might throw.
  template <class... Parts>
  [[gnu::cold, gnu::noinline]] explicit Error(std::string_view start, const Parts&... rest)
      : std::runtime_error(concat(start, rest...)) {}
  template <class Path, class... Parts, class = decltype(std::declval<Path>().native())>
  explicit Error(const Path& file, const Parts&... rest) : Error(std::string_view(file.native()), rest...) {}
};

/// A file, name or setting that the user supplied is wrong. The programs exit with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Training keeps meeting non-finite values that loss scaling cannot cure. The programs exit with status 3.
class DivergenceError : public Error {
 public:
  using Error::Error;
};

}  // namespace mantissa
