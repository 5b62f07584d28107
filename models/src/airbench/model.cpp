#include <algorithm>
#include <cmath>

#include "airbench/whitening.h"

#include "mantissa/autograd/tape.h"
#include "mantissa/core/view.h"
#include "mantissa/models/airbench.h"
#include "mantissa/nn/norms.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::models {
namespace {

constexpr int64_t first_width = 64, last_width = 256;

/// Its first filters each pass one input channel through.
struct NearIdentity : nn::Conv2d {
  NearIdentity(int64_t inputs, int64_t outputs) : Conv2d(inputs, outputs, 3, {.padding = 1, .bias = false}) {
    const Strides& strides = weight.strides();
    const int64_t count = std::min(inputs, outputs);
    ops::copy(zeros({}), view::slice(weight, 0, 0, count));
    ops::copy(ones({}), weight.as_strided({count}, {strides[0] + strides[1]}, strides[2] + strides[3]));
  }
};

/// Its gain stays at 1.
struct NormAndGelu : nn::BatchNorm {
  explicit NormAndGelu(int64_t channels)
      : BatchNorm(channels, {.eps = 1e-12, .momentum = 0.4, .activation = Activation::gelu}) {
    weight.set_requires_grad(false);
  }
};

struct ConvGroup : nn::Module<ConvGroup> {
  ConvGroup(int64_t inputs, int64_t outputs)
      : conv1(add<NearIdentity>("conv1", inputs, outputs)),
        norm1(add<NormAndGelu>("norm1", outputs)),
        conv2(add<NearIdentity>("conv2", outputs, outputs)),
        norm2(add<NormAndGelu>("norm2", outputs)) {}

  Tensor forward(const Tensor& x) const { return norm2(conv2(norm1(max_pool2d(conv1(x), 2)))); }

  nn::Conv2d& conv1;
  nn::BatchNorm& norm1;
  nn::Conv2d& conv2;
  nn::BatchNorm& norm2;
};

}  // namespace

Airbench::Airbench(const ImageProblem& problem)
    : whiten(add<nn::Conv2d>("whiten", problem.channels, airbench::filter_count(problem.channels),
                             airbench::patch_side)),
      layers(add<nn::Sequential>("layers")),
      head(add<nn::Linear>("head", last_width, problem.classes, nn::Linear::Options{.bias = false})) {
  require_size(problem, "airbench", 9);
  whiten.weight.set_requires_grad(false);
  layers.append<nn::GELU>();
  layers.append<ConvGroup>(whiten.weight.size(0), first_width);
  layers.append<ConvGroup>(first_width, last_width);
  layers.append<ConvGroup>(last_width, last_width);
  const NoGrad no_grad;
  // Weights that are uniform within 1 / sqrt(n) have a deviation of 1 / sqrt(3 n).
  head.weight.assign(head.weight * std::sqrt(3 * last_width));
}

Tensor Airbench::forward(const Tensor& images) {
  const Tensor x = layers(whiten(images));
  return head(flatten(max_pool2d(x, {x.size(2), x.size(3)}), 1)) / last_width;
}

void Airbench::init_from_data(const Tensor& images) {
  if (images.rank() != 4 || images.size(0) == 0 || images.size(1) != whiten.weight.size(1) ||
      std::min(images.size(2), images.size(3)) < airbench::patch_side) {
    throw Error("airbench: initialising from data needs some images of ", whiten.weight.size(1),
                " channels, but their shape is ", images.shape());
  }
  whiten.weight.assign(airbench::whitening_filters(images));
}

}  // namespace mantissa::models
