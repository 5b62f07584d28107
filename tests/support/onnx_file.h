#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace mantissa::test {

struct OnnxFile {
  int64_t opset = 0;
  std::multiset<std::string> ops;
  std::set<std::string> weights;
  /// Of every tensor, given or inferred, under ONNX's names, such as "FLOAT16".
  std::set<std::string> types;
  /// The inputs and then the outputs, each as "name[batch, 3]".
  std::vector<std::string> signature;
};

/// Throws unless ONNX's checker and its strict shape inference accept the file.
OnnxFile read_onnx(const std::filesystem::path& path);

}  // namespace mantissa::test
