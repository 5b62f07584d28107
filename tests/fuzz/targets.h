#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

// Each target may throw an InputError. Any other exception, or a result that breaks a promise, is a finding.

namespace mantissa::test {

void fuzz_cifar(std::string_view input);
void fuzz_idx(std::string_view input);
void fuzz_policy(std::string_view input);
void fuzz_safetensors(std::string_view input);

/// In the working folder, which tests/fuzz/run makes for the purpose.
inline std::filesystem::path write_input(const std::string& name, std::string_view contents) {
  std::ofstream(name, std::ios::binary) << contents;
  return name;
}

inline void insist(bool promise) {
  if (!promise) std::abort();
}

}  // namespace mantissa::test
