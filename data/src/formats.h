#pragma once

#include <filesystem>

namespace mantissa::data {

/// False, rather than an exception, for a path that cannot be examined.
inline bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// `folder` if it holds any batch itself, and otherwise where the archive unpacks to inside it.
std::filesystem::path cifar10_folder(const std::filesystem::path& folder);
bool holds_cifar10(const std::filesystem::path& folder);
bool holds_idx(const std::filesystem::path& folder);

}  // namespace mantissa::data
