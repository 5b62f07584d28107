#pragma once

#include <optional>

#include "mantissa/nn/onnx.h"

namespace mantissa::nn::exporting {

/// Tensors are named by their places in Trace::values.
struct TracedOp {
  const OpDef* def;
  std::string layer;
  std::vector<std::optional<size_t>> inputs;
  std::vector<DType> input_dtypes;  ///< After the policy's casts.
  std::vector<size_t> outputs;
  Attributes attributes;

  /// As "linear in fc1", for messages.
  std::string describe() const { return concat(def->name(), layer.empty() ? "" : " in ", layer); }
};

/// One forward pass. The first values are its inputs.
struct Trace {
  std::vector<int64_t> axis_sizes;  ///< One for each dynamic axis.
  std::vector<Tensor> values;
  std::vector<TracedOp> ops;
  std::vector<size_t> outputs;
};

/// A whole number that follows the dynamic axes: a constant, plus multiples of products of their sizes.
struct Size {
  struct Term {
    int64_t factor;
    std::vector<size_t> axes;
  };
  int64_t constant = 0;
  std::vector<Term> terms;
};

/// The same forward pass at several sizes: a first, then one for each dynamic axis with only that axis
/// longer, and a last with all of them changed, which tests what the others suggest.
class Traces {
 public:
  struct Axis {
    std::string name;
    size_t input;
    int axis;
  };

  /// Throws unless all run the same ops.
  Traces(const std::vector<OnnxInput>& inputs, const OnnxForward& forward);

  const std::vector<Axis>& axes() const { return axes_; }
  const std::vector<Trace>& all() const { return traces_; }
  const Trace& first() const { return traces_.front(); }

  /// Nothing if `read` is neither a multiple of a product of the axes' sizes nor linear in them.
  std::optional<Size> fit(const std::function<int64_t(const Trace&)>& read) const;

 private:
  std::vector<Axis> axes_;
  std::vector<Trace> traces_;
};

}  // namespace mantissa::nn::exporting
