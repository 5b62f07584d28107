#include "mantissa/models/resnet.h"

#include <array>
#include <cmath>

#include "mantissa/nn/init.h"

namespace mantissa::models {
namespace {

constexpr int64_t bottleneck_expansion = 4;
constexpr nn::BatchNorm::Options then_relu{.activation = Activation::relu};

/// Without a bias, padded to keep the size, and with He's normal initialisation for its fan-out.
struct HeConv2d : nn::Conv2d {
  HeConv2d(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride = 1)
      : Conv2d(nn::init::normal({outputs, inputs, kernel, kernel}, 0,
                                std::sqrt(2 / static_cast<double>(outputs * kernel * kernel))),
               {.stride = stride, .padding = kernel / 2, .bias = false}) {}
};

/// Units of a convolution and a batch norm, whose result is added to their input.
class ResidualBlock : public nn::Module<ResidualBlock> {
 public:
  Tensor forward(const Tensor& x) const {
    Tensor y = x;
    for (const auto& [conv, norm] : units_) y = (*norm)((*conv)(y));
    return relu(y + (downsample_ != nullptr ? (*downsample_)(x) : x));
  }

 protected:
  void add_unit(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride,
                const nn::BatchNorm::Options& norm) {
    const size_t number = units_.size() + 1;
    nn::Conv2d& conv = add<HeConv2d>(concat("conv", number), inputs, outputs, kernel, stride);
    units_.emplace_back(&conv, &add<nn::BatchNorm>(concat("bn", number), outputs, norm));
  }

  void add_shortcut(int64_t inputs, int64_t outputs, int64_t stride) {
    if (inputs == outputs && stride == 1) return;
    downsample_ = &add<nn::Sequential>("downsample");
    downsample_->append<HeConv2d>(inputs, outputs, 1, stride);
    downsample_->append<nn::BatchNorm>(outputs);
  }

 private:
  std::vector<std::pair<nn::Conv2d*, nn::BatchNorm*>> units_;
  nn::Sequential* downsample_ = nullptr;
};

struct BasicBlock : ResidualBlock {
  BasicBlock(int64_t inputs, int64_t outputs, int64_t stride) {
    add_unit(inputs, outputs, 3, stride, then_relu);
    add_unit(outputs, outputs, 3, 1, {});
    add_shortcut(inputs, outputs, stride);
  }
};

/// It strides in its 3x3 convolution, where the paper's does in the first.
struct Bottleneck : ResidualBlock {
  Bottleneck(int64_t inputs, int64_t outputs, int64_t stride) {
    const int64_t width = outputs / bottleneck_expansion;
    add_unit(inputs, width, 1, 1, then_relu);
    add_unit(width, width, 3, stride, then_relu);
    add_unit(width, outputs, 1, 1, {});
    add_shortcut(inputs, outputs, stride);
  }
};

/// The channels after a stage, counted from 1, or after the stem for 0.
int64_t channels_after(int stage, int64_t depth) {
  if (depth != 18 && depth != 34 && depth != 50)
    throw InputError("a ResNet has a depth of 18, 34 or 50, but got ", depth);
  return stage == 0 ? 64 : (int64_t{32} << stage) * (depth == 50 ? bottleneck_expansion : 1);
}

void append_blocks(nn::Sequential& layers, int stage, int64_t depth) {
  const int blocks = depth == 18 ? 2 : std::array{3, 4, 6, 3}.at(stage - 1);
  for (int block = 0; block < blocks; ++block) {
    const int64_t inputs = channels_after(block == 0 ? stage - 1 : stage, depth);
    const int64_t outputs = channels_after(stage, depth), stride = block == 0 && stage > 1 ? 2 : 1;
    if (depth == 50) {
      layers.append<Bottleneck>(inputs, outputs, stride);
    } else {
      layers.append<BasicBlock>(inputs, outputs, stride);
    }
  }
}

}  // namespace

ResNet::ResNet(int64_t depth, const ImageProblem& problem)
    : conv1(add<HeConv2d>("conv1", problem.channels, channels_after(0, depth), 7, 2)),
      bn1(add<nn::BatchNorm>("bn1", channels_after(0, depth), then_relu)),
      layer1(add<nn::Sequential>("layer1")),
      layer2(add<nn::Sequential>("layer2")),
      layer3(add<nn::Sequential>("layer3")),
      layer4(add<nn::Sequential>("layer4")),
      fc(add<nn::Linear>("fc", channels_after(4, depth), problem.classes)) {
  require_size(problem, concat("resnet", depth), 7);
  int stage = 0;
  for (nn::Sequential* layers : {&layer1, &layer2, &layer3, &layer4}) append_blocks(*layers, ++stage, depth);
}

Tensor ResNet::forward_features(const Tensor& images) {
  const Tensor x = max_pool2d(bn1(conv1(images)), 3, {.stride = 2, .padding = 1});
  return layer4(layer3(layer2(layer1(x))));
}

}  // namespace mantissa::models
