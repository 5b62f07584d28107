#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>

namespace mantissa {

/// `cuda` is the first GPU that CUDA_VISIBLE_DEVICES leaves or, under mpirun, that of the local rank.
enum class Device : uint8_t { cpu, cuda };

std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);
/// As "NVIDIA H100, sm_90" for a GPU.
std::string device_name(Device device);

bool is_available(Device device);
/// As "no NVIDIA driver is installed". Empty for an available device.
std::string why_unavailable(Device device);
/// Throws an InputError that says why, unless tensors can live on `device`.
void require_available(Device device);

/// Waits for the device's work, as reading a tensor's values also does. Bad input that only a kernel could
/// see, such as a target that is no class, is thrown from such a wait.
void synchronize(Device device);

/// Runs `work`, and launches the kernels that it asks for together. From the second time that the same
/// kernels are asked for, on the same memory, they are one CUDA graph. `work` runs every time and may do
/// anything.
void run_as_graph(Device device, const std::function<void()>& work);

/// Counts since the process began. All are 0 for the CPU.
struct DeviceStats {
  int64_t launches = 0;  ///< Kernels and library calls outside any graph.
  int64_t captures = 0;  ///< Graphs built.
  int64_t replays = 0;   ///< Graphs launched.
  int64_t uploads = 0;
  int64_t host_reads = 0;
};

DeviceStats device_stats(Device device);

}  // namespace mantissa
