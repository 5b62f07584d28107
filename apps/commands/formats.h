#pragma once

#include "mantissa/core/number_format.h"

namespace mantissa::apps {

/// The presets and their ranges.
void list_formats();
/// Its range, and then every code that has no sign bit, unless there are too many to read.
void list_values(const NumberFormat& format);

}  // namespace mantissa::apps
