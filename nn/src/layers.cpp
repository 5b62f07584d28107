#include "mantissa/nn/layers.h"

#include "mantissa/core/view.h"
#include "mantissa/nn/init.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {

Embedding::Embedding(int64_t rows, int64_t width, const Options& options)
    : weight(add_parameter("weight", init::normal({rows, width}, 0, 1))), options_(options) {
  if (const auto row = options.padding_idx) ops::copy(ops::number(0), view::slice(weight, 0, *row, *row + 1));
}

std::string Embedding::extra_repr() const {
  const auto& row = options_.padding_idx;
  return concat(weight.size(0), ", ", weight.size(1), row ? concat(", padding_idx=", *row) : "");
}

std::string Dropout::extra_repr() const { return concat("p=", probability_); }

}  // namespace mantissa::nn
