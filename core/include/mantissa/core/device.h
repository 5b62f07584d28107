#pragma once

#include <cstdint>
#include <string>

namespace mantissa {

enum class Device : uint8_t { cpu, cuda };

std::string to_string(Device device);

bool is_available(Device device);

/// Throws an InputError that says why, unless tensors can live on `device`.
void require_available(Device device);

}  // namespace mantissa
