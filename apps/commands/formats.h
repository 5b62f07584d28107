#pragma once

#include "mantissa/core/number_format.h"

namespace mantissa::apps {

/// The presets and their ranges.
void list_formats();
/// Prints the format's range, and then every non-negative value, unless there are too many to read.
void list_values(const NumberFormat& format);

}  // namespace mantissa::apps
