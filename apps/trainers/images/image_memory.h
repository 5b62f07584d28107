#pragma once

#include "trainers/flags/train_flags.h"

namespace mantissa::apps {

/// How much memory image files may take once decoded. Larger sets are decoded as they are needed.
std::optional<int64_t> max_decoded_bytes(const TrainFlags& flags);

}  // namespace mantissa::apps
