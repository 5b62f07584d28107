#include <vector>

#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/tiles.h"

namespace mantissa::ops::cpu {
namespace {

/// A batch of images and their pooled results, shared among workers one image at a time.
struct Pooling : ImageWindow {
  Pooling(const Tensor& full, const Tensor& pooled, const Window& pooling_window)
      : ImageWindow{full.size(1),
                    {full.size(2), full.size(3)},
                    {pooled.size(2), pooled.size(3)},
                    pooling_window},
        batch(full.size(0)),
        full_size(full.numel() / batch),
        pooled_size(pooled.numel() / batch),
        workers(workers_for(batch, full_size)),
        full_scratch(full_size, workers),
        pooled_scratch(pooled_size, workers) {}

  /// Runs `pool(input, output, image, worker)` on each image.
  template <class Pool>
  void forward(const Tensor& full, Tensor& pooled, Pool pool) const {
    const TileReader reader(full, channels_last());
    const TileWriter writer(pooled, channels_last());
    parallel_for(batch, workers, [&](Share share) {
      float* buffer = full_scratch.claim(share.worker);
      float* result = pooled_scratch.of(share.worker);
      for (int64_t image = share.begin; image < share.end; ++image) {
        pool(reader.read(image * full_size, full_size, buffer, vector_slack), result, image, share.worker);
        writer.write(image * pooled_size, pooled_size, result);
      }
    });
  }

  /// Runs `spread(gradients, image, place, top, left)` on each pooled pixel, to add its gradients to the
  /// image's. `place` counts through the pooled batch, and the window's corner is at `top` and `left`.
  template <class Spread>
  void backward(const Tensor& grad, Tensor& full, Spread spread) const {
    const TileReader reader(grad, channels_last());
    const TileWriter writer(full, channels_last());
    parallel_for(batch, workers, [&](Share share) {
      for (int64_t image = share.begin; image < share.end; ++image) {
        const float* gradients =
            reader.read(image * pooled_size, pooled_size, pooled_scratch.of(share.worker));
        float* result = writer.target(image * full_size, full_scratch.of(share.worker));
        std::fill_n(result, full_size, 0.0F);
        for (int64_t y = 0, place = 0; y < output.height; ++y) {
          for (int64_t x = 0; x < output.width; ++x, place += channels) {
            spread(gradients + place, result, image * pooled_size + place,
                   y * window.stride.height - window.padding.height,
                   x * window.stride.width - window.padding.width);
          }
        }
        writer.write(image * full_size, full_size, result);
      }
    });
  }

  int64_t offset(int64_t row, int64_t column) const { return (row * input.width + column) * channels; }

  int64_t batch, full_size, pooled_size;
  int workers;
  Scratch full_scratch, pooled_scratch;
};

template <class Winner>
void route_to_winners(const Pooling& pooling, const Tensor& grad, const Winner* winners, Tensor& result) {
  std::vector<int64_t> tap_offsets;
  for (int64_t row = 0; row < pooling.window.kernel.height; ++row) {
    for (int64_t column = 0; column < pooling.window.kernel.width; ++column) {
      tap_offsets.push_back(pooling.offset(row, column));
    }
  }
  pooling.backward(grad, result,
                   [&](const float* gradients, float* image, int64_t place, int64_t top, int64_t left) {
                     const int64_t corner = pooling.offset(top, left);
                     for (int64_t channel = 0; channel < pooling.channels; ++channel) {
                       image[corner + tap_offsets[winners[place + channel]] + channel] += gradients[channel];
                     }
                   });
}

/// Where windows lie edge to edge, each pixel is written once, in whole vectors.
void route_without_overlap(const Pooling& pooling, const Tensor& grad, const Tensor& winners,
                           Tensor& result) {
  const TileReader grad_reader(grad, channels_last()), winner_reader(winners, channels_last());
  const TileWriter writer(result, channels_last());
  const int64_t pooled = pooling.pooled_size, full = pooling.full_size;
  const Scratch winner_scratch(pooled, pooling.workers);
  parallel_for(pooling.batch, pooling.workers, [&](Share share) {
    float* grads = pooling.pooled_scratch.claim(share.worker);
    float* taps = winner_scratch.claim(share.worker);
    for (int64_t image = share.begin; image < share.end; ++image) {
      float* target = pooling.full_scratch.of(share.worker);
      // Writing in place is safe while the overrun lands in an image that this worker has yet to write.
      if ((share.end - image - 1) * full >= vector_slack) target = writer.target(image * full, target);
      simd().unpool(pooling, grad_reader.read(image * pooled, pooled, grads, vector_slack),
                    winner_reader.read(image * pooled, pooled, taps), target);
      writer.write(image * full, full, target);
    }
  });
}

}  // namespace

void max_pool2d(const Tensor& input, const Window& window, MaxPooled& result) {
  const Pooling pooling(input, result.output, window);
  const Scratch winner_scratch(pooling.pooled_size, pooling.workers);
  std::byte* all_winners = result.winners.mutable_bytes();
  const bool in_bytes = result.winners.dtype() == DType::u8;
  pooling.forward(input, result.output, [&](const float* values, float* maxima, int64_t image, int worker) {
    auto* winners = reinterpret_cast<int32_t*>(winner_scratch.of(worker));
    simd().max_pool(pooling, values, maxima, winners);
    const int64_t count = pooling.pooled_size;
    if (in_bytes)
      return simd().pack_bytes(winners, reinterpret_cast<uint8_t*>(all_winners) + image * count, count);
    std::copy_n(winners, count, reinterpret_cast<int32_t*>(all_winners) + image * count);
  });
}

void max_pool2d_backward(const Tensor& grad, const Tensor& winners, const Window& window, Tensor& result) {
  const Pooling pooling(result, grad, window);
  if (winners.dtype() == DType::u8 && window.stride == window.kernel && window.padding == 0)
    return route_without_overlap(pooling, grad, winners, result);
  if (winners.dtype() == DType::u8) return route_to_winners(pooling, grad, winners.data<uint8_t>(), result);
  route_to_winners(pooling, grad, winners.data<int32_t>(), result);
}

void avg_pool2d(const Tensor& input, const Window& window, Tensor& result) {
  const Pooling pooling(input, result, window);
  pooling.forward(input, result, [&](const float* values, float* means, int64_t, int) {
    simd().avg_pool(pooling, values, means);
  });
}

void avg_pool2d_backward(const Tensor& grad, const Window& window, Tensor& result) {
  const Pooling pooling(result, grad, window);
  const Tensor shares =
      ops::map(Formula::div, DType::f32, grad, number(static_cast<double>(window.kernel.area())));
  pooling.backward(shares, result,
                   [&](const float* gradients, float* image, int64_t, int64_t top, int64_t left) {
                     const int64_t end_row = std::min(top + window.kernel.height, pooling.input.height);
                     const int64_t end_column = std::min(left + window.kernel.width, pooling.input.width);
                     for (int64_t row = std::max<int64_t>(top, 0); row < end_row; ++row) {
                       for (int64_t column = std::max<int64_t>(left, 0); column < end_column; ++column) {
                         simd().add_rows(gradients, 1, pooling.channels, image + pooling.offset(row, column));
                       }
                     }
                   });
}

}  // namespace mantissa::ops::cpu
