#include "host_gpu/cudnn/engines.h"

#include <algorithm>
#include <numeric>

#include "host_gpu/ledger.h"
#include "host_gpu/numbers.h"

#include "mantissa/ops/runtime.h"

namespace host_gpu::cudnn {
namespace {

const std::array traps{
    Engine{{CUDNN_NUMERICAL_NOTE_FFT}, Flaw::loses_precision},
    Engine{{CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4}, Flaw::loses_precision},
    Engine{{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
           Flaw::loses_precision},
    Engine{{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}, Flaw::loses_precision},
    Engine{{}, Flaw::fails_to_build},
    Engine{{}, Flaw::fails_to_run, 100},
};
// Each needs more workspace than the one that fails before it.
const Engine racing{
    {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, Flaw::none, 2000};
const Engine on_tensor_cores{{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, Flaw::none, 3000};
const Engine plain{{CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}, Flaw::none, 4000};

bool has_note(const Engine& engine, cudnnBackendNumericalNote_t note) {
  return std::ranges::count(engine.notes, note) > 0;
}

bool is_optional(const Graph& graph) {
  if (graph.operations.size() > 1) return true;
  const auto [x, w, y] = graph.operations.front().in_forward_order();
  return graph.operand_dtype() != DType::f32 && x.sizes[1] > w.sizes[1];
}

}  // namespace

std::vector<const Engine*> proposals(const Graph& graph, cudnnBackendHeurMode_t mode) {
  if (mode == CUDNN_HEUR_MODE_FALLBACK) {
    if (graph.is_attention() || (is_old() && is_optional(graph))) return {};
    return {&plain};
  }
  std::vector<const Engine*> engines(traps.size());
  std::iota(engines.begin(), engines.end(), traps.data());
  if (!is_old()) engines.insert(engines.end(), {&racing, &on_tensor_cores});
  return engines;
}

Addresses accept_launch(const Graph& graph, const Record& pack) {
  const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  Addresses addresses;
  for (size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = pointers.at(i);
  require(ids.size() == graph.given.size(), "a variant pack holds only the graph's tensors");
  int64_t bytes = 0;
  for (const auto& [id, array] : graph.given) {
    require(addresses.contains(id), "a variant pack holds each tensor that is not virtual");
    if (!array.is_in_memory()) continue;
    require_on_device(addresses[id], array.extent() * size_of(array.dtype), "a graph's tensor");
    require(Numbers(addresses[id], array.dtype).is_aligned(array.alignment),
            "a graph's tensors are aligned as declared");
    bytes += array.count() * size_of(array.dtype);
  }
  count_launch({"cuDNN " + graph.name(), bytes, graph.operand_dtype()});
  return addresses;
}

cudnnStatus_t execute(const Record& plan, const Record& pack, cudaStream_t stream) {
  const Engine& engine = *plan.engine;
  const std::shared_ptr<const Graph> graph = plan.graph;
  require(engine.flaw != Flaw::loses_precision, "the engine keeps the precision");
  require(!has_note(engine, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) || !mantissa::is_deterministic(),
          "a repeatable run uses repeatable engines");
  if (engine.flaw == Flaw::fails_to_run) {
    require_no_capture("an untried engine");
    return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  }
  void* const workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  require_on_device(workspace, engine.workspace_bytes, "the workspace");
  const Addresses addresses = accept_launch(*graph, pack);

  // Scalars are read during the call, and so are frozen into a CUDA graph.
  std::map<int64_t, float> scalars;
  for (const auto& [id, array] : graph->given) {
    if (array.is_by_value) std::memcpy(&scalars[id], addresses.at(id), sizeof(float));
  }
  const bool tf32 =
      graph->operand_dtype() == DType::f32 && has_note(engine, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  submit(stream, [=, workspace_bytes = engine.workspace_bytes, sources = addresses]() mutable {
    std::memset(workspace, 0xFF, workspace_bytes);
    for (auto& [id, scalar] : scalars) sources[id] = &scalar;
    interpret(*graph, sources, tf32);
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace host_gpu::cudnn
