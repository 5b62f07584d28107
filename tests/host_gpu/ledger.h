#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "host_gpu/machine.h"

#include "mantissa/core/dtype.h"

namespace host_gpu {

/// One kernel of ours, or one call of a vendor's.
struct Launch {
  std::string name;
  int64_t bytes = 0;                          ///< Of the tensors that it reads and writes, each counted once.
  std::optional<mantissa::DType> multiplies;  ///< The operands' dtype, if it is a product.
};

/// What a dry run has launched.
inline std::vector<Launch>& ledger() {
  static std::vector<Launch> launches;
  return launches;
}

inline void count_launch(Launch launch) {
  if (is_dry()) ledger().push_back(std::move(launch));
}

}  // namespace host_gpu
