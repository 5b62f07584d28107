#pragma once

#include "mantissa/amp/plan.h"

namespace mantissa::apps {

/// A row for each op. Under a recipe it also has the formats of the backward products.
std::string plan_table(const std::vector<amp::PlannedOp>& plan);

}  // namespace mantissa::apps
