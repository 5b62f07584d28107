#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string_view>

// A stand-in for a GPU. Linked in front of the library, it answers the CUDA runtime, cuBLASLt, cuDNN and NCCL
// with plain loops, and runs the kernels' own bodies on the host. It is as unhelpful as the documents allow:
//
// - device memory starts as NaN, and touching it outside the stream's work ends the process;
// - the stream does nothing until it is waited for;
// - breaking a vendor's contract ends the process.
//
// It shows that the back end keeps those contracts. It says nothing about a real GPU's speed or quirks.

namespace host_gpu {

/// With HOST_GPU_OLD set it is an sm_75 whose libraries refuse all that is optional, so the fallbacks run.
bool is_old();
/// With HOST_GPU_DRY set it has an H100's memory and checks every call, but runs nothing, and reads give
/// zeros. So models of real sizes take a step in no time.
bool is_dry();

/// A process uses one of them.
inline int device_count() { return 2; }
inline int& selected_device() {
  static int device = 0;
  return device;
}

void require(bool holds, std::string_view contract);
/// Requires the bytes to lie inside one live allocation.
void require_on_device(const void* address, int64_t bytes, std::string_view what);

/// The start and the size of the allocation that holds `address`, or null and 0.
std::pair<const void*, size_t> block_around(const void* address);

/// Null when the device is full.
void* allocate(size_t bytes);
void deallocate(void* block);
size_t free_bytes();
/// Device memory is open only while this runs `work`.
void with_device_memory(const std::function<void()>& work);

/// Adds work to the stream, or to the graph that is being captured from it.
void submit(cudaStream_t stream, std::function<void()> work);
/// The same for the stream of reductions.
void submit_beside(cudaStream_t stream, std::function<void()> work);
/// For calls that allocate or wait.
void require_no_capture(std::string_view call);

}  // namespace host_gpu
