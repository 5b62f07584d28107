#pragma once

#include <typeinfo>

#include "host_gpu/machine.h"

// With HOST_GPU_ALL_KERNELS set, a process fails at its exit unless every kernel that is compiled has run.

namespace host_gpu {

struct KnownKernel;

KnownKernel& add_kernel(const std::type_info& type);

template <class Kernel>
inline KnownKernel& known_kernel = add_kernel(typeid(Kernel));

/// Has the stream call `run` with a copy of the arguments, for each i below `count`.
void submit_kernel(KnownKernel& kernel, const void* arguments, size_t bytes, cudaStream_t stream,
                   void (*run)(const void* arguments, int64_t i), int64_t count);

}  // namespace host_gpu
