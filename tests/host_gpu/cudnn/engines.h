#pragma once

#include "host_gpu/cudnn/graph.h"

namespace host_gpu::cudnn {

using Notes = std::vector<cudnnBackendNumericalNote_t>;

enum class Flaw : uint8_t { none, loses_precision, fails_to_build, fails_to_run };

/// One of the stand-in's own.
struct Engine {
  Notes notes;
  Flaw flaw = Flaw::none;
  int64_t workspace_bytes = 0;
};

/// What the heuristics propose, best first. Most are traps.
std::vector<const Engine*> proposals(const Graph& graph, cudnnBackendHeurMode_t mode);

/// Holds a variant pack to its contracts, and enters the launch in the ledger.
Addresses accept_launch(const Graph& graph, const Record& pack);

cudnnStatus_t execute(const Record& plan, const Record& pack, cudaStream_t stream);

}  // namespace host_gpu::cudnn
