#include "cuda/cudnn/engines.h"

#include <algorithm>
#include <chrono>

#include "cuda/launch/queue.h"
#include "cuda/vendors/tensor_cores.h"

#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cuda {
namespace {

/// Those without tensor cores, which strict fp32 needs, come last among about forty.
constexpr int64_t most_proposals = 64;
constexpr size_t most_timed_engines = 10;

bool is_forbidden(cudnnBackendNumericalNote_t note, DType operands) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP:
      return false;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return operands == DType::f32 && !uses_tf32(operands);
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      return is_deterministic();
    default:
      // The rest lose precision: Fourier and Winograd transforms, narrowed inputs and narrow sums.
      return true;
  }
}

std::vector<cudnnBackendNumericalNote_t> notes_of(const Descriptor& configuration) {
  const Descriptor engine =
      configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  return engine.get_all<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                     CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
}

bool keeps_promises(const Descriptor& configuration, DType operands) {
  return std::ranges::none_of(notes_of(configuration),
                              [&](auto note) { return is_forbidden(note, operands); });
}

bool has_tensor_cores(const Descriptor& configuration) {
  return std::ranges::count(notes_of(configuration), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

/// Configurations of engines, the most promising first.
std::vector<Descriptor> proposals_for(const Descriptor& operations, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set_part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (!heuristics.try_finalize()) return {};
  return heuristics.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                              most_proposals);
}

/// One engine, built for one graph.
struct Executable {
  Descriptor plan;
  std::vector<Graph::Binding> bindings;
  int64_t workspace_bytes;

  cudnnStatus_t execute(Graph::Arguments arguments, void* workspace) const {
    std::vector<int64_t> ids;
    std::vector<void*> addresses;
    for (const auto& [id, is_scalar, index] : bindings) {
      ids.push_back(id);
      addresses.push_back(is_scalar ? &arguments.scalar_bits[index] : arguments.addresses[index]);
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
        .finalize();
    return MANTISSA_FIND(cudnn, cudnnBackendExecute)(cudnn_handle(), plan.handle(), pack.handle());
  }

  /// At once, and not in its turn among the commands.
  bool try_now(const Graph& graph) const {
    const Allocation workspace(workspace_bytes, Device::cuda);
    return execute(graph.arguments(), workspace.data()) == CUDNN_STATUS_SUCCESS;
  }
};

/// Nothing if the engine fails to build or to run.
std::optional<Executable> try_engine(const Descriptor& configuration, const Graph& graph) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, cudnn_handle())
      .set_part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  if (!plan.try_finalize()) return {};
  Executable built{plan, graph.bindings(),
                   plan.get_all<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0)};
  // A command runs too late to get another engine's workspace or to fall back, so the trial is now, after the
  // commands that write the inputs.
  gpu().flush();
  if (!built.try_now(graph)) return {};
  return built;
}

/// The first `wanted` that work, in the order of cuDNN's heuristics, which is the same in every run.
std::vector<Executable> working_engines(const Graph& graph, size_t wanted) {
  std::vector<Executable> found;
  const std::optional<Descriptor> operations = graph.describe();
  if (!operations) return found;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<Descriptor> proposals = proposals_for(*operations, mode);
    // For a strided 1x1 convolution the heuristics put an engine without tensor cores first. With groups, as
    // in a depthwise one, such an engine may well be the best.
    if (is_16_bit(graph.operand_dtype()) && graph.has_dense_convolution())
      std::stable_partition(proposals.begin(), proposals.end(), has_tensor_cores);
    for (const Descriptor& configuration : proposals) {
      if (!keeps_promises(configuration, graph.operand_dtype())) continue;
      if (auto engine = try_engine(configuration, graph)) found.push_back(*std::move(engine));
      if (found.size() == wanted) return found;
    }
    if (!found.empty()) break;
  }
  return found;
}

std::chrono::nanoseconds time_of(const Executable& engine, const Graph& graph) {
  constexpr int runs = 3;
  gpu().wait_until_idle();
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < runs; ++run) {
    if (!engine.try_now(graph)) return std::chrono::nanoseconds::max();
  }
  gpu().wait_until_idle();
  return std::chrono::steady_clock::now() - start;
}

struct Choice {
  explicit Choice(const Graph& graph) {
    // Attention's engines are compiled at run time, which would cost more than timing them could gain.
    const bool is_timed = !is_deterministic() && graph.has_convolution();
    const std::vector<Executable> engines = working_engines(graph, is_timed ? most_timed_engines : 1);
    if (engines.empty()) return;
    std::vector<std::chrono::nanoseconds> times(engines.size());
    for (size_t i = 0; engines.size() > 1 && i < engines.size(); ++i) times[i] = time_of(engines[i], graph);
    engine = engines[std::ranges::min_element(times) - times.begin()];
  }

  std::optional<Executable> engine;
};

struct Execute {
  const Executable* engine;
  Graph::Arguments arguments;
  void* workspace;

  void run(GpuStream /*the handle's*/) const {
    check(engine->execute(arguments, workspace), "cudnnBackendExecute");
  }
};

}  // namespace

bool try_cudnn(const Graph& graph) {
  PlanKey key = graph.key();
  key.insert(key.end(), {uses_tf32(graph.operand_dtype()), is_deterministic()});
  const std::lock_guard lock(gpu().mutex);
  const std::optional<Executable>& engine = PlanCache<Choice>::instance().find(key, graph).engine;
  if (!engine) return false;
  const Allocation workspace(engine->workspace_bytes, Device::cuda);
  enqueue(Execute{&*engine, graph.arguments(), workspace.data()});
  return true;
}

}  // namespace mantissa::ops::cuda
