#include "cuda/cudnn/descriptor.h"

#include <algorithm>

#include "mantissa/core/error.h"

namespace mantissa::ops::cuda {
namespace {

std::vector<cudnnBackendDescriptor_t> handles_of(std::span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.handle());
  return handles;
}

}  // namespace

void check(cudnnStatus_t status, const char* function) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw Error(function, " failed: ", MANTISSA_FIND(cudnn, cudnnGetErrorString)(status));
}

cudnnHandle_t cudnn_handle() {
  static auto* const created = [] {
    cudnnHandle_t fresh = nullptr;
    MANTISSA_CALL(cudnn, cudnnCreate, &fresh);
    MANTISSA_CALL(cudnn, cudnnSetStream, fresh, mantissa::detail::gpu().properties().stream);
    return fresh;
  }();
  return created;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  MANTISSA_CALL(cudnn, cudnnBackendCreateDescriptor, type, &created);
  handle_.reset(created, MANTISSA_FIND(cudnn, cudnnBackendDestroyDescriptor));
}

Descriptor& Descriptor::set_parts(Name name, std::span<const Descriptor> parts) {
  for (const Descriptor& part : parts) sources_.push_back(std::make_shared<Descriptor>(part));
  return write(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts), handles_of(parts).data());
}

Descriptor& Descriptor::finalize() {
  MANTISSA_CALL(cudnn, cudnnBackendFinalize, handle());
  return *this;
}

bool Descriptor::try_finalize() {
  return MANTISSA_FIND(cudnn, cudnnBackendFinalize)(handle()) == CUDNN_STATUS_SUCCESS;
}

std::vector<Descriptor> Descriptor::get_parts(Name name, cudnnBackendDescriptorType_t type,
                                              int64_t most) const {
  // cuDNN fills in descriptors that its caller has created.
  const auto source = std::make_shared<const Descriptor>(*this);
  std::vector<Descriptor> parts;
  while (std::ssize(parts) < most) parts.emplace_back(type).sources_.push_back(source);
  const int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles_of(parts).data());
  parts.erase(parts.begin() + count, parts.end());
  return parts;
}

Descriptor& Descriptor::write(Name name, cudnnBackendAttributeType_t type, int64_t count,
                              const void* values) {
  MANTISSA_CALL(cudnn, cudnnBackendSetAttribute, handle(), name, type, count, values);
  return *this;
}

int64_t Descriptor::read(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const {
  int64_t count = 0;
  MANTISSA_CALL(cudnn, cudnnBackendGetAttribute, handle(), name, type, most, &count, values);
  return std::min(count, most);
}

}  // namespace mantissa::ops::cuda
