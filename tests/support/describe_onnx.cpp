// Runs ONNX's checker on the file in standard input, and prints what read_onnx() wants. It is a program of
// its own because protobuf and SentencePiece cannot share one.

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <iostream>

namespace {

void print_signature(const onnx::ValueInfoProto& value) {
  std::cout << "signature " << value.name() << '[';
  const char* separator = "";
  for (const auto& size : value.type().tensor_type().shape().dim()) {
    std::cout << separator << (size.has_dim_value() ? std::to_string(size.dim_value()) : size.dim_param());
    separator = ", ";
  }
  std::cout << "]\n";
}

void print_type(int type) { std::cout << "type " << onnx::TensorProto::DataType_Name(type) << '\n'; }

}  // namespace

int main() try {
  onnx::ModelProto model;
  if (!model.ParseFromFileDescriptor(0)) return 1;
  onnx::checker::check_model(model);
  const onnx::GraphProto& graph = model.graph();
  std::cout << "opset " << model.opset_import(0).version() << '\n';
  for (const auto& value : graph.input()) print_signature(value);
  for (const auto& value : graph.output()) print_signature(value);

  onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                     {/*check_type_val=*/true, /*strict_mode_val=*/1});
  for (const auto& node : graph.node()) std::cout << "op " << node.op_type() << '\n';
  for (const auto& weight : graph.initializer()) {
    std::cout << "weight " << weight.name() << '\n';
    print_type(weight.data_type());
  }
  for (const auto* values : {&graph.input(), &graph.value_info(), &graph.output()}) {
    for (const auto& value : *values) print_type(value.type().tensor_type().elem_type());
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
