#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// A sample's input is its index and the epoch, repeated `width` times for the last.
struct Counting : data::Dataset {
  explicit Counting(int64_t last_width = 1) : width(last_width) {}
  int64_t size() const override { return 5; }
  data::Sample get(int64_t index, int64_t epoch) const override {
    return {broadcast_to(Tensor::from<int64_t>({index, epoch}), {index == 4 ? width : 1, 2}),
            Tensor::from<int64_t>({-index}, {})};
  }

  int64_t width;
};

}  // namespace

TEST_CASE("a data set of one's own is stacked into batches, in the order that images would take") {
  const Counting set;
  data::DataLoader in_order(set, {.batch_size = 3, .shuffle = false, .device = device()});
  CHECK(in_order.batches_per_epoch() == 2);
  CHECK(identical(in_order.batch(7, 1).inputs, reshape(labels({3, 7, 4, 7}), {2, 1, 2})));
  CHECK(identical(in_order.batch(7, 1).targets, labels({-3, -4})));

  data::ImageLoader images({zeros({5, 1, 1, 1}, {DType::u8}), -arange(5)}, {.batch_size = 5, .seed = 3});
  CHECK(identical(data::DataLoader(set, {.batch_size = 5, .seed = 3}).batch(1, 0).targets,
                  images.batch(1, 0).targets));
}

TEST_CASE("a sample that does not fit its batch is named") {
  const Counting ragged(2);
  check_error<InputError>([&] { data::DataLoader(ragged, {.batch_size = 5, .shuffle = false}).batch(0, 0); },
                          "the input of sample 4 is i64 [2, 2], but another in its batch is i64 [1, 2]");
}
