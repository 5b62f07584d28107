#pragma once

#include "mantissa/core/error.h"

namespace mantissa::data {

/// A tokeniser does not know where its text is from, so the caller that does adds the file's name.
class UnknownCharacter : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace mantissa::data
