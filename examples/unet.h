#pragma once

#include <mantissa/mantissa.h>

namespace example {

using namespace mantissa;

struct Block : nn::Sequential {
  Block(int64_t inputs, int64_t width) {
    for (const int64_t channels : {inputs, width}) {
      append<nn::Conv2d>(channels, width, 3, nn::Conv2d::Options{.padding = 1, .bias = false});
      append<nn::GroupNorm>(8, width);
      append<nn::SiLU>();
    }
  }
};

/// Gives a logit for each pixel of an RGB image.
struct UNet : nn::Module<UNet> {
  static constexpr nn::ConvTranspose2d::Options doubling{.stride = 2};

  Block &down1 = add<Block>("down1", 3, 32), &down2 = add<Block>("down2", 32, 64);
  Block& middle = add<Block>("middle", 64, 128);
  nn::ConvTranspose2d& grow2 = add<nn::ConvTranspose2d>("grow2", 128, 64, 2, doubling);
  Block& up2 = add<Block>("up2", 128, 64);
  nn::ConvTranspose2d& grow1 = add<nn::ConvTranspose2d>("grow1", 64, 32, 2, doubling);
  Block& up1 = add<Block>("up1", 64, 32);
  nn::Conv2d& head = add<nn::Conv2d>("head", 32, 1, 1);

  Tensor forward(const Tensor& images) {
    const Tensor full = down1(images), half = down2(max_pool2d(full, 2));
    const Tensor x = up2(cat({half, grow2(middle(max_pool2d(half, 2)))}, 1));
    return head(up1(cat({full, grow1(x)}, 1)));
  }
};

}  // namespace example
