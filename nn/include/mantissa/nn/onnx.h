#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "mantissa/nn/module.h"

namespace mantissa::nn {

struct OnnxInput {
  std::string name;
  Tensor example;
  /// The axes whose sizes the file leaves open. Axes with one name have one size.
  std::map<int, std::string> dynamic_axes = {{0, "batch"}};
};

struct OnnxOptions {
  std::vector<std::string> output_names = {"output"};
  /// Writes this policy's fp16 casts; an amp::ResolvedPolicy is one. Without it every floating tensor is
  /// fp32, whatever guard is in force and whatever the model was cast to. Weights are fp32 either way.
  const CastPolicy* mixed = nullptr;
  /// For the file's metadata_props, such as how to prepare its inputs.
  std::map<std::string, std::string> metadata = {};
};

using OnnxForward = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// Writes what `forward` does with `model` in eval(), as ONNX opset 17.
///
/// It is traced at several sizes, up to a few more than the examples', to learn how its shapes follow the
/// dynamic axes. An op without a mapping, or a model whose ops change with those sizes, is an Error that
/// names the op. So is reading, as by item(), a value that depends on the inputs.
void export_onnx(ModuleBase& model, const std::vector<OnnxInput>& inputs, const OnnxForward& forward,
                 const std::filesystem::path& path, const OnnxOptions& options = {});

/// For a model from one tensor, "input", to one tensor.
template <class Model>
void export_onnx(Module<Model>& model, const Tensor& example, const std::filesystem::path& path,
                 const OnnxOptions& options = {}) {
  const auto forward = [&](const std::vector<Tensor>& inputs) {
    return std::vector<Tensor>{model(inputs[0])};
  };
  export_onnx(model, {{"input", example}}, forward, path, options);
}

}  // namespace mantissa::nn
