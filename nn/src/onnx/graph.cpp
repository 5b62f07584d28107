#include "onnx/graph.h"

#include <onnx/onnx_pb.h>
#include <protozero/pbf_writer.hpp>

#include <set>
#include <span>

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

// ONNX's header gives the schema's numbers, and protozero encodes. libprotobuf cannot be linked: Debian's
// SentencePiece exports another version of it, and a program with both crashes as it starts.

namespace mantissa::nn::exporting {
namespace {

using Message = protozero::pbf_writer;

constexpr int opset = 17;
constexpr int ir_version = 8;  // The one that came with that opset. Runtimes refuse any newer than they know.

int element_type(DType dtype) {
  using Type = onnx::TensorProto;
  static const std::map<DType, int> types{{DType::boolean, Type::BOOL}, {DType::u8, Type::UINT8},
                                          {DType::i32, Type::INT32},    {DType::i64, Type::INT64},
                                          {DType::f16, Type::FLOAT16},  {DType::f32, Type::FLOAT}};
  if (!types.contains(dtype))
    throw InputError("opset 17 has too few ops for ", dtype, "; a mixed export needs an fp16 policy");
  return types.at(dtype);
}

void describe(Message info, const std::string& name, DType dtype, const std::vector<Dimension>& shape) {
  using Size = onnx::TensorShapeProto::Dimension;
  info.add_string(onnx::ValueInfoProto::kNameFieldNumber, name);
  // A nested writer drops a message that stays empty, but a scalar has an empty shape and not none.
  std::string sizes;
  for (const Dimension& dimension : shape) {
    Message list(sizes);
    Message size(list, onnx::TensorShapeProto::kDimFieldNumber);
    if (const auto* fixed = std::get_if<int64_t>(&dimension)) {
      size.add_int64(Size::kDimValueFieldNumber, *fixed);
    } else {
      size.add_string(Size::kDimParamFieldNumber, std::get<std::string>(dimension));
    }
  }
  Message type(info, onnx::ValueInfoProto::kTypeFieldNumber);
  Message tensor(type, onnx::TypeProto::kTensorTypeFieldNumber);
  tensor.add_int32(onnx::TypeProto::Tensor::kElemTypeFieldNumber, element_type(dtype));
  tensor.add_message(onnx::TypeProto::Tensor::kShapeFieldNumber, sizes);
}

void write_attribute(Message attribute, const std::string& name, const NodeAttributes::mapped_type& value) {
  using Attribute = onnx::AttributeProto;
  attribute.add_string(Attribute::kNameFieldNumber, name);
  if (const auto* whole = std::get_if<int64_t>(&value)) {
    attribute.add_enum(Attribute::kTypeFieldNumber, Attribute::INT);
    attribute.add_int64(Attribute::kIFieldNumber, *whole);
  } else if (const auto* real = std::get_if<float>(&value)) {
    attribute.add_enum(Attribute::kTypeFieldNumber, Attribute::FLOAT);
    attribute.add_float(Attribute::kFFieldNumber, *real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.add_enum(Attribute::kTypeFieldNumber, Attribute::STRING);
    attribute.add_bytes(Attribute::kSFieldNumber, *text);
  } else {
    attribute.add_enum(Attribute::kTypeFieldNumber, Attribute::INTS);
    for (const int64_t item : std::get<Dims>(value)) attribute.add_int64(Attribute::kIntsFieldNumber, item);
  }
}

void write_tensor(Message tensor, const std::string& name, const Tensor& values) {
  tensor.add_string(onnx::TensorProto::kNameFieldNumber, name);
  tensor.add_int32(onnx::TensorProto::kDataTypeFieldNumber, element_type(values.dtype()));
  for (const int64_t size : values.shape()) tensor.add_int64(onnx::TensorProto::kDimsFieldNumber, size);
  tensor.add_bytes(onnx::TensorProto::kRawDataFieldNumber,
                   reinterpret_cast<const char*>(ops::contiguous(values.detach_to(Device::cpu)).bytes()),
                   values.numel() * size_of(values.dtype()));
}

}  // namespace

struct Graph::State {
  std::string claim(const std::string& name) {
    if (name.empty() || !names.insert(name).second)
      throw Error("export_onnx: the name ", in_quotes(name), " is empty or is used twice");
    return name;
  }
  std::string new_name(const std::string& kind) { return claim(concat(layer, "/", kind, "_", names.size())); }

  void write_node(const std::string& type, const std::vector<Value>& inputs,
                  const std::vector<Value>& outputs, const NodeAttributes& attributes) {
    Message node(graph, onnx::GraphProto::kNodeFieldNumber);
    node.add_string(onnx::NodeProto::kOpTypeFieldNumber, type);
    node.add_string(onnx::NodeProto::kNameFieldNumber, outputs.front().name);
    for (const Value& output : outputs) node.add_string(onnx::NodeProto::kOutputFieldNumber, output.name);
    // An absent input keeps its place by an empty name, unless none follows it.
    size_t count = inputs.size();
    while (count > 0 && inputs[count - 1].name.empty()) --count;
    for (const Value& input : std::span(inputs).first(count)) {
      node.add_string(onnx::NodeProto::kInputFieldNumber, input.name);
      read.insert(input.name);
    }
    for (const auto& [name, value] : attributes)
      write_attribute({node, onnx::NodeProto::kAttributeFieldNumber}, name, value);
  }

  std::string graph_bytes;  ///< All but the constants.
  Message graph{graph_bytes};
  std::map<std::string, Tensor> constants;
  std::string layer;
  std::set<std::string> names, read;
  std::map<std::pair<std::string, DType>, Value> casts;
};

Graph::Graph() : state_(std::make_unique<State>()) {
  state_->graph.add_string(onnx::GraphProto::kNameFieldNumber, "forward");
}

Graph::~Graph() = default;

void Graph::enter(const std::string& layer) { state_->layer = layer; }

Value Graph::input(const std::string& name, DType dtype, const std::vector<Dimension>& shape) {
  describe({state_->graph, onnx::GraphProto::kInputFieldNumber}, state_->claim(name), dtype, shape);
  return {name, dtype};
}

void Graph::output(const std::string& name, const Value& value, const std::vector<Dimension>& shape) {
  state_->write_node("Identity", {value}, {{state_->claim(name)}}, {});
  describe({state_->graph, onnx::GraphProto::kOutputFieldNumber}, name, value.dtype, shape);
}

Value Graph::constant(const Tensor& values, const std::string& name) {
  const std::string claimed = name.empty() ? state_->new_name("constant") : state_->claim(name);
  state_->constants[claimed] = values;
  return {claimed, values.dtype(), values.rank() == 0 && name.empty() ? values : Tensor()};
}

Value Graph::integers(const Dims& values) {
  return constant(Tensor::from(std::vector<int64_t>(values.begin(), values.end())));
}

Value Graph::number(double value, DType dtype) { return constant(full({}, value, {dtype})); }

Value Graph::node(const std::string& type, const std::vector<Value>& inputs,
                  const NodeAttributes& attributes) {
  return node(type, inputs, inputs.front().dtype, attributes);
}

Value Graph::node(const std::string& type, const std::vector<Value>& inputs, DType dtype,
                  const NodeAttributes& attributes) {
  return node_with_outputs(type, inputs, {dtype}, attributes).front();
}

std::vector<Value> Graph::node_with_outputs(const std::string& type, const std::vector<Value>& inputs,
                                            const std::vector<DType>& dtypes,
                                            const NodeAttributes& attributes) {
  std::vector<Value> outputs;
  outputs.reserve(dtypes.size());
  for (const DType dtype : dtypes) outputs.push_back({state_->new_name(type), dtype});
  state_->write_node(type, inputs, outputs, attributes);
  return outputs;
}

Value Graph::cast(const Value& value, DType dtype) {
  if (value.name.empty() || value.dtype == dtype) return value;
  Value& converted = state_->casts[{value.name, dtype}];
  if (converted.name.empty()) {
    converted = value.number.defined() ? constant(ops::cast(value.number, dtype))
                                       : node("Cast", {value}, dtype, {{"to", int64_t{element_type(dtype)}}});
  }
  return converted;
}

void Graph::save(const std::filesystem::path& path, const std::map<std::string, std::string>& metadata) {
  // Runtimes warn of a constant that nothing reads, as one that cast() has replaced is.
  std::erase_if(state_->constants, [&](const auto& entry) { return !state_->read.contains(entry.first); });
  constexpr int64_t entry_bytes = 128;
  int64_t bytes = std::ssize(state_->graph_bytes);
  for (const auto& [name, values] : state_->constants)
    bytes += entry_bytes + std::ssize(name) + values.numel() * size_of(values.dtype());
  if (bytes > INT32_MAX)
    throw InputError("export_onnx: the model takes ", bytes, " bytes, but one ONNX file holds at most 2 GiB");
  for (const auto& [name, values] : state_->constants)
    write_tensor({state_->graph, onnx::GraphProto::kInitializerFieldNumber}, name, values);

  std::string file;
  Message model(file);
  model.add_int64(onnx::ModelProto::kIrVersionFieldNumber, ir_version);
  model.add_string(onnx::ModelProto::kProducerNameFieldNumber, "mantissa");
  Message(model, onnx::ModelProto::kOpsetImportFieldNumber)
      .add_int64(onnx::OperatorSetIdProto::kVersionFieldNumber, opset);
  model.add_message(onnx::ModelProto::kGraphFieldNumber, state_->graph_bytes);
  for (const auto& [key, value] : metadata) {
    Message entry(model, onnx::ModelProto::kMetadataPropsFieldNumber);
    entry.add_string(onnx::StringStringEntryProto::kKeyFieldNumber, key);
    entry.add_string(onnx::StringStringEntryProto::kValueFieldNumber, value);
  }
  write_text_file(path, file);
}

}  // namespace mantissa::nn::exporting
