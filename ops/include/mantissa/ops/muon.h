#pragma once

#include "mantissa/ops/update.h"

namespace mantissa::ops {

struct Orthogonalization {
  int64_t iterations;
  bool renormalizes;  ///< Rescales each weight to a norm of sqrt(rows) before it moves.
};

/// Muon's form of update_parameters(), for an SGD `rule`: each weight, as a matrix with a row for each index
/// of its first axis, moves along the orthogonalised direction of that rule. The decay is decoupled.
void update_orthogonally(const FusedRule& rule, const Orthogonalization& settings,
                         std::span<UpdateTarget> targets, const StepSignals& signals);

}  // namespace mantissa::ops
