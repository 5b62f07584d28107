#include "airbench/whitening.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <valarray>

#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/matmul.h"

namespace mantissa::models::airbench {
namespace {

using Rows = std::vector<std::valarray<double>>;

/// A patch's values are in the order of channels-last memory.
Rows patch_covariance(const Tensor& images) {
  constexpr int64_t images_at_once = 250;
  const int64_t size = filter_count(images.size(1)) / 2;
  const int64_t height = images.size(2) - patch_side + 1, width = images.size(3) - patch_side + 1;
  Rows sums(size, std::valarray<double>(size));
  for (int64_t first = 0; first < images.size(0); first += images_at_once) {
    const Tensor some = view::slice(images, 0, first, first + images_at_once);
    const Strides& strides = some.strides();
    const Tensor patches = ops::reshape(
        some.as_strided({some.size(0), height, width, patch_side, patch_side, some.size(1)},
                        {strides[0], strides[2], strides[3], strides[2], strides[3], strides[1]}, 0),
        {some.size(0), height * width, size});
    const std::vector<float> products =
        ops::matmul(view::transpose(patches, 1, 2), patches, DType::f32).to_vector<float>();
    for (int64_t i = 0; i < std::ssize(products); ++i) sums[i / size % size][i % size] += products[i];
  }
  for (auto& row : sums) row /= static_cast<double>(images.size(0) * height * width);
  return sums;
}

/// Jacobi's method: rotations that each clear one pair of entries. It gives the eigenvectors, and leaves
/// their eigenvalues on the diagonal.
Rows diagonalize(Rows& symmetric) {
  constexpr int sweeps = 12;  // It converges quadratically, and in about half as many.
  const size_t size = symmetric.size();
  Rows vectors(size, std::valarray<double>(size));
  for (size_t i = 0; i < size; ++i) vectors[i][i] = 1;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (size_t p = 0; p < size; ++p) {
      for (size_t q = p + 1; q < size; ++q) {
        if (symmetric[p][q] == 0) continue;
        const double angle = std::atan(2 * symmetric[p][q] / (symmetric[p][p] - symmetric[q][q])) / 2;
        const auto rotate = [cos = std::cos(angle), sin = std::sin(angle)](auto& x, auto& y) {
          const auto old_x = x;
          x = cos * x + sin * y;
          y = cos * y - sin * old_x;
        };
        rotate(vectors[p], vectors[q]);
        rotate(symmetric[p], symmetric[q]);
        for (auto& row : symmetric) rotate(row[p], row[q]);
      }
    }
  }
  return vectors;
}

}  // namespace

Tensor whitening_filters(const Tensor& images) {
  constexpr double least_variance = 5e-4;
  Rows covariance = patch_covariance(images);
  const Rows vectors = diagonalize(covariance);
  std::vector<size_t> rising(vectors.size());
  std::iota(rising.begin(), rising.end(), 0);
  std::ranges::stable_sort(rising, {}, [&](size_t i) { return covariance[i][i]; });
  std::vector<float> filters;
  for (const double sign : {1, -1}) {
    for (const size_t i : rising) {
      const double scale = sign / std::sqrt(std::max(covariance[i][i], 0.0) + least_variance);
      for (const double value : vectors[i]) filters.push_back(static_cast<float>(scale * value));
    }
  }
  const int64_t channels = images.size(1);
  return view::permute(Tensor::from(filters, {filter_count(channels), patch_side, patch_side, channels}),
                       {0, 3, 1, 2});
}

}  // namespace mantissa::models::airbench
