#pragma once

#include <cstdint>
#include <type_traits>

#include "mantissa/core/portable.h"

namespace mantissa::ops::cuda {

/// A small value in exactly eight bytes. Commands are compared byte by byte, so they can have no padding,
/// whose stray contents would stop a replay. (GCC 12's __builtin_clear_padding can clear members too.)
template <class T>
class Word {
 public:
  Word() = default;
  MANTISSA_PORTABLE Word(T value) : bits_(bits_as<Bits>(value)) {}
  MANTISSA_PORTABLE operator T() const { return bits_as<T>(static_cast<Bits>(bits_)); }

 private:
  using Bits =
      std::conditional_t<sizeof(T) == 1, uint8_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
  uint64_t bits_ = 0;
};

}  // namespace mantissa::ops::cuda
