// cuDNN's functions. The real library checks every descriptor up to the operation graph, and the stand-in
// notes what each is given. Heuristics, engines and plans need a device, so the stand-in answers for those.

#include <dlfcn.h>

#include <algorithm>

#include "host_gpu/cudnn/real_engines.h"

#define HOST_GPU_REAL(function)                                                                      \
  [] {                                                                                               \
    static const auto symbol = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function)); \
    return symbol;                                                                                   \
  }()

using namespace host_gpu;
using namespace host_gpu::cudnn;

namespace {

using Handle = cudnnBackendDescriptor_t;
using Name = Record::Name;

cudaStream_t handle_stream = nullptr;

std::map<Handle, std::shared_ptr<Record>>& records() {
  static auto* const live = new std::map<Handle, std::shared_ptr<Record>>;
  return *live;
}

const std::shared_ptr<Record>& record_of(Handle descriptor) {
  require(records().contains(descriptor), "a descriptor is alive");
  return records().at(descriptor);
}

void require_success(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::string reason(2000, '\0');
  cudnnGetLastErrorString(reason.data(), reason.size());
  require(false, "cuDNN accepts the descriptors: " + reason.substr(0, reason.find('\0')));
}

bool needs_device(const Record& record) {
  return record.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ||
         record.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
}

size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ? 8 : 4;
}

/// Gives heuristics or a plan the description of a device, in place of a handle.
cudnnStatus_t finalize_for_device(Handle descriptor, Name attribute, const std::string& json) {
  static auto* const device = [&] {
    Handle created = nullptr;
    require_success(
        HOST_GPU_REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &created));
    require_success(HOST_GPU_REAL(cudnnBackendSetAttribute)(
        created, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json), json.data()));
    require_success(HOST_GPU_REAL(cudnnBackendFinalize)(created));
    return created;
  }();
  require_success(HOST_GPU_REAL(cudnnBackendSetAttribute)(descriptor, attribute,
                                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device));
  return HOST_GPU_REAL(cudnnBackendFinalize)(descriptor);
}

cudnnStatus_t finalize(Handle descriptor, Record& record) {
  std::optional<RealEngines>& real = real_engines();
  if (!needs_device(record)) {
    require_success(HOST_GPU_REAL(cudnnBackendFinalize)(descriptor));
    if (record.type != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
    record.graph = std::make_shared<Graph>(record);
    if (real) real->requests.push_back({record.graph});
    return CUDNN_STATUS_SUCCESS;
  }
  require_no_capture("choosing an engine");
  const bool is_plan = record.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  const Record& source =
      record.part(is_plan ? CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG : CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  record.graph = source.graph;
  record.engine = source.engine;
  if (real) {
    const Name attribute = is_plan ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP;
    const cudnnStatus_t status = finalize_for_device(descriptor, attribute, real->device);
    record.lacks_driver = is_plan && status == CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER;
    return record.lacks_driver ? CUDNN_STATUS_SUCCESS : status;
  }
  return is_plan && record.engine->flaw == Flaw::fails_to_build
             ? CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED
             : CUDNN_STATUS_SUCCESS;
}

/// Fills in a descriptor that the caller created for the purpose.
void hand_over(const Record& source, const Engine* engine, Handle descriptor) {
  Record& record = *record_of(descriptor);
  record.graph = source.graph;
  record.engine = engine;
  record.is_finalized = true;
}

int64_t answer(const Record& record, Name name, int64_t room, void* answers) {
  auto* const descriptors = static_cast<Handle*>(answers);
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS: {
      const auto engines =
          proposals(*record.graph, record.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE));
      require(room >= std::ssize(engines), "there is room for every engine");
      for (size_t i = 0; i < engines.size(); ++i) hand_over(record, engines[i], descriptors[i]);
      return std::ssize(engines);
    }
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      hand_over(record, record.engine, descriptors[0]);
      return 1;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      require(room >= std::ssize(record.engine->notes), "there is room for every note");
      std::ranges::copy(record.engine->notes, static_cast<cudnnBackendNumericalNote_t*>(answers));
      return std::ssize(record.engine->notes);
    default:
      require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "the stand-in knows the attribute");
      *static_cast<int64_t*>(answers) = record.engine->workspace_bytes;
      return 1;
  }
}

/// For a configuration that the real library proposed.
const Engine* real_engine_of(Handle configuration) {
  Handle engine = nullptr;
  int64_t count = 0;
  Notes notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto get = HOST_GPU_REAL(cudnnBackendGetAttribute);
  require_success(HOST_GPU_REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine));
  require_success(
      get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine));
  require_success(get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes),
                      &count, notes.data()));
  require_success(HOST_GPU_REAL(cudnnBackendDestroyDescriptor)(engine));
  notes.resize(count);
  static std::map<Notes, Engine> engines;
  return &engines.try_emplace(notes, Engine{notes}).first->second;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  require_no_capture("cudnnCreate");
  *handle = reinterpret_cast<cudnnHandle_t>(&handle_stream);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t stream) {
  handle_stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Handle* descriptor) {
  require_success(HOST_GPU_REAL(cudnnBackendCreateDescriptor)(type, descriptor));
  records()[*descriptor] = std::make_shared<Record>(Record{type});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Handle descriptor) {
  require(records().erase(descriptor) == 1, "a descriptor is destroyed once");
  return HOST_GPU_REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(Handle descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  Record& record = *record_of(descriptor);
  require(!record.is_finalized, "a finalized descriptor does not change");
  if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    for (int64_t i = 0; i < count; ++i) {
      const auto& part = record.parts[name].emplace_back(record_of(static_cast<const Handle*>(values)[i]));
      require(part->is_finalized, "a descriptor is finalized before another is made from it");
    }
  } else {
    const auto* const bytes = static_cast<const char*>(values);
    record.values[name].assign(bytes, bytes + count * size_of(type));
  }
  if (real_engines() || !needs_device(record))
    require_success(HOST_GPU_REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(Handle descriptor) {
  Record& record = *record_of(descriptor);
  const cudnnStatus_t status = finalize(descriptor, record);
  record.is_finalized = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(Handle descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t room, int64_t* count, void* answers) {
  const Record& record = *record_of(descriptor);
  require(record.is_finalized, "only a finalized descriptor is read");
  if (!real_engines() || record.lacks_driver) {
    *count = answer(record, name, room, answers);
    return CUDNN_STATUS_SUCCESS;
  }
  require_success(HOST_GPU_REAL(cudnnBackendGetAttribute)(descriptor, name, type, room, count, answers));
  for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < std::min(*count, room); ++i) {
    Handle found = static_cast<Handle*>(answers)[i];
    hand_over(record, name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? real_engine_of(found) : record.engine, found);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t /*handle*/, Handle plan_descriptor, Handle pack_descriptor) {
  const Record &plan = *record_of(plan_descriptor), &pack = *record_of(pack_descriptor);
  require(plan.is_finalized && pack.is_finalized, "a plan and its variant pack are finalized");
  std::optional<RealEngines>& real = real_engines();
  if (!real) return execute(plan, pack, handle_stream);
  accept_launch(*plan.graph, pack);
  for (Request& request : real->requests) {
    if (request.graph == plan.graph) request.launched = plan.engine->notes;
  }
  return CUDNN_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
