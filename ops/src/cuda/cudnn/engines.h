#pragma once

#include "cuda/cudnn/graph.h"

namespace mantissa::ops::cuda {

/// Enqueues the graph. False if cuDNN has no working engine for it that keeps the promises on precision and
/// determinism. A new graph is first run on trial, so its results must not overlap its inputs.
bool try_cudnn(const Graph& graph);

}  // namespace mantissa::ops::cuda
