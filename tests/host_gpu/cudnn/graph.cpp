#include "host_gpu/cudnn/graph.h"

#include <algorithm>
#include <set>

#include "mantissa/ops/runtime.h"

namespace host_gpu::cudnn {
namespace {

using mantissa::DType;
using Name = Record::Name;

Array read_array(const Record& tensor) {
  static const std::map<cudnnDataType_t, DType> dtypes{{CUDNN_DATA_FLOAT, DType::f32},
                                                       {CUDNN_DATA_HALF, DType::f16},
                                                       {CUDNN_DATA_BFLOAT16, DType::bf16},
                                                       {CUDNN_DATA_INT32, DType::i32},
                                                       {CUDNN_DATA_BOOLEAN, DType::boolean}};
  require(tensor.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS).size() == 4, "tensors have four axes");
  return {tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID),
          dtypes.at(tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
          tensor.one<Sizes>(CUDNN_ATTR_TENSOR_DIMENSIONS),
          tensor.one<Sizes>(CUDNN_ATTR_TENSOR_STRIDES),
          tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
          tensor.one<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
          tensor.one<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0};
}

Operation read_tensors(Kind kind, const Record& record, std::initializer_list<Name> operands, Name result) {
  Operation operation{.kind = kind, .result = read_array(record.part(result))};
  for (const Name name : operands) {
    if (record.parts.contains(name)) operation.operands.push_back(read_array(record.part(name)));
  }
  return operation;
}

void require_f32(const Record& settings, Name name) {
  require(settings.one<cudnnDataType_t>(name) == CUDNN_DATA_FLOAT, "arithmetic is in fp32");
}

/// Each pass numbers its attributes alike: alpha, beta, the window, and then its three tensors.
Operation read_convolution(const Record& record, Name alpha, Name first, Name second, Name result,
                           int writes) {
  Operation operation = read_tensors(Kind::convolution, record, {first, second}, result);
  require(record.one<float>(alpha) == 1 && record.one<float>(static_cast<Name>(alpha + 1)) == 0,
          "the stand-in knows only an alpha of 1 and a beta of 0");
  const Record& window = record.part(static_cast<Name>(alpha + 2));
  require_f32(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
  require(window.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
          "filters are not flipped");
  operation.mode = writes;
  operation.window = {window.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                      window.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                      window.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS)};
  require(window.all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == operation.window.padding,
          "both sides are padded alike");
  return operation;
}

Operation read_pointwise(const Record& record) {
  Operation operation =
      read_tensors(Kind::pointwise, record,
                   {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                    CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
                   CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  const Record& formula = record.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  operation.mode = formula.one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  if (operation.result.dtype != DType::boolean) require_f32(formula, CUDNN_ATTR_POINTWISE_MATH_PREC);
  if (operation.mode == CUDNN_POINTWISE_GEN_INDEX)
    operation.axis = formula.one<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
  return operation;
}

Operation read_reduction(const Record& record) {
  Operation operation = read_tensors(Kind::reduction, record, {CUDNN_ATTR_OPERATION_REDUCTION_XDESC},
                                     CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
  const Record& settings = record.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC);
  require_f32(settings, CUDNN_ATTR_REDUCTION_COMP_TYPE);
  operation.mode = settings.one<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
  return operation;
}

Operation read_operation(const Record& record) {
  switch (record.type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return read_convolution(record, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 0);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return read_convolution(record, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 1);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return read_convolution(
          record, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 2);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return read_pointwise(record);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return read_reduction(record);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      require_f32(record.part(CUDNN_ATTR_OPERATION_MATMUL_DESC), CUDNN_ATTR_MATMUL_COMP_TYPE);
      return read_tensors(Kind::matmul, record,
                          {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
                          CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    default:
      require(record.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, "the stand-in knows the operation");
      return read_tensors(Kind::reshape, record, {CUDNN_ATTR_OPERATION_RESHAPE_XDESC},
                          CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
  }
}

void check_convolution(const Graph& graph) {
  const Operation& convolution = graph.operations.front();
  const DType dtype = graph.operand_dtype();
  for (const auto& [id, array] : graph.given) {
    const Sizes& s = array.sizes;
    require(array.dtype == dtype, "a convolution's tensors have one type");
    require(array.strides == Sizes{s[1] * s[2] * s[3], 1, s[1] * s[3], s[1]},
            "they are packed channels-last");
  }
  const auto [x, w, y] = convolution.in_forward_order();
  const auto& [stride, padding, dilation] = convolution.window;
  const auto positions = [](int64_t size, int64_t reach, int64_t step) {
    return (size - reach - 1) / step + 1;
  };
  const Sizes expected{x.sizes[0], w.sizes[0],
                       positions(x.sizes[2] + 2 * padding[0], dilation[0] * (w.sizes[2] - 1), stride[0]),
                       positions(x.sizes[3] + 2 * padding[1], dilation[1] * (w.sizes[3] - 1), stride[1])};
  require(y.sizes == expected, "the output has the shape that the window gives it");
  require(!is_old() || dtype != DType::bf16, "bf16 needs sm_80");
  const int step = dtype == DType::f32 ? 1 : 8;
  require(x.sizes[1] > w.sizes[1] || (x.sizes[1] % step == 0 && y.sizes[1] % step == 0),
          "16-bit channels are padded for the tensor cores");
}

/// cuDNN does not check the strides, and gives wrong results for others.
void check_heads(const Array& heads) {
  const int packed_axis = heads.strides[3] == 1 ? 3 : 2;
  require(
      heads.strides[packed_axis] == 1 && heads.sizes[packed_axis] % 8 == 0 && heads.sizes[packed_axis] <= 256,
      "a head is packed, and its size is a multiple of 8 up to 256");
  for (int axis = 0; axis < 4; ++axis)
    require(axis == packed_axis || heads.strides[axis] % 8 == 0, "heads lie multiples of 16 bytes apart");
}

void check_attention_product(const Operation& product, DType dtype) {
  for (const Array& array : {product.operands[0], product.operands[1], product.result}) {
    if (array.is_virtual) continue;
    check_heads(array);
    const bool is_atomic_sum = array.id == product.result.id && array.dtype == DType::f32;
    require(array.dtype == dtype || is_atomic_sum, "attention's tensors have one type");
    require(!is_atomic_sum || !mantissa::is_deterministic(), "a repeatable run does not sum atomically");
  }
}

void check_attention(const Graph& graph) {
  require(!is_old() && is_16_bit(graph.operand_dtype()), "fused attention needs sm_80 and 16 bits");
  for (const Operation& operation : graph.operations) {
    if (operation.kind == Kind::matmul) check_attention_product(operation, graph.operand_dtype());
  }
  for (const auto& [id, array] : graph.given) {
    const Sizes& s = array.sizes;
    require(array.dtype != DType::f32 || array.strides == Sizes{s[1] * s[2] * s[3], s[2] * s[3], s[3], 1},
            "attention's statistics are packed");
  }
}

}  // namespace

int64_t Array::extent() const { return offset({sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1}) + 1; }

std::array<Array, 3> Operation::in_forward_order() const {
  std::vector<Array> all = operands;
  all.insert(all.begin() + mode, result);
  return {all[0], all[1], all[2]};
}

Graph::Graph(const Record& description) {
  std::set<int64_t> computed;
  for (const auto& record : description.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const Operation& operation = operations.emplace_back(read_operation(*record));
    for (const Array& operand : operation.operands) {
      require(!operand.is_virtual || computed.contains(operand.id),
              "a virtual tensor is computed before its use");
      if (!operand.is_virtual) given.emplace(operand.id, operand);
    }
    require(computed.insert(operation.result.id).second, "no two results have one id");
    if (!operation.result.is_virtual) given.emplace(operation.result.id, operation.result);
  }
  is_attention() ? check_attention(*this) : check_convolution(*this);
}

std::string Graph::name() const {
  if (is_attention())
    return std::ranges::count(operations, Kind::matmul, &Operation::kind) > 2 ? "attention backward"
                                                                              : "attention";
  if (operations.size() > 1) return "convolution with bias";
  return std::array{"convolution's input gradient", "convolution's weight gradient", "convolution"}.at(
      operations.front().mode);
}

}  // namespace host_gpu::cudnn
