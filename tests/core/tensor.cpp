#include "mantissa/core/tensor.h"

#include <sstream>

#include "support/checks.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {
Tensor two_by_three() { return tensor({1, 2, 3, 4, 5, 6}, {2, 3}); }
}  // namespace

TEST_CASE("views share their storage and its version") {
  const Tensor matrix = two_by_three();
  Tensor column = view::slice(matrix, 1, 2, 3);
  const uint64_t before = matrix.version();
  *column.mutable_data<float>() = 30;
  CHECK(matrix.version() > before);
  CHECK(matrix.to_vector() == Floats{1, 2, 30, 4, 5, 6});
  CHECK(view::transpose(matrix, 0, 1).to_vector() == Floats{1, 4, 2, 5, 30, 6});
  CHECK(column.shares_storage_with(matrix));
  CHECK_FALSE(column.is(matrix));
}

TEST_CASE("slices follow Python's bounds") {
  const Tensor digits = arange(10, {});
  CHECK(view::slice(digits, 0, -3, 100).to_vector() == Floats{7, 8, 9});
  CHECK(view::slice(digits, 0, 1, -1, 3).to_vector() == Floats{1, 4, 7});
  CHECK(view::slice(digits, 0, 6, 2).numel() == 0);
}

TEST_CASE("a reshape is a view exactly when strides can express it") {
  CHECK(view::try_reshape(two_by_three(), {3, 2}).to_vector() == Floats{1, 2, 3, 4, 5, 6});
  const Tensor transposed = view::transpose(two_by_three(), 0, 1);
  CHECK(view::try_reshape(transposed, {3, 1, 2}).to_vector() == transposed.to_vector());
  CHECK_FALSE(view::try_reshape(transposed, {6}).defined());
}

TEST_CASE("broadcasting repeats without copying") {
  const Tensor repeated = view::broadcast_to(tensor({1, 2}, {2, 1}), {2, 3});
  CHECK(repeated.strides() == Strides{1, 0});
  CHECK(repeated.to_vector() == Floats{1, 1, 1, 2, 2, 2});
  CHECK(broadcast_shapes("add", {5, 1, 3}, {0, 1}) == Shape{5, 0, 3});
}

TEST_CASE("images can lie channels-last") {
  const Tensor images = Tensor::empty({2, 3, 4, 5}, channels_last(), {});
  CHECK(images.strides() == Strides{60, 1, 15, 3});
  CHECK(images.memory_order() == channels_last());
  CHECK_FALSE(images.is_contiguous());
  CHECK(Tensor::empty_like(images, DType::bf16).strides() == images.strides());
}

TEST_CASE("a misused tensor says what is wrong") {
  check_error([] { Tensor().shape(); }, "undefined");
  check_error([] { two_by_three().item(); }, "[2, 3]");
  check_error([] { two_by_three().data<int64_t>(); }, "f32");
  check_error([] { tensor({1, 2, 3}, {2, 2}); }, "[2, 2]");
  check_error([] { Tensor::empty({2, -1}); }, "[2, -1]");
  check_error([] { Tensor::empty({1 << 30, 1 << 30, 1 << 30}); }, "elements");
  check_error([] { two_by_three().as_strided({3, 3}, {3, 1}, 0); }, "storage");
}

TEST_CASE("printing aligns the values and names the shape and dtype") {
  CHECK(to_string(tensor({1, -2.5, 30, 4}, {2, 2})) ==
        "tensor([[   1, -2.5],\n"
        "        [  30,    4]], shape=[2, 2], dtype=f32)");
  CHECK(to_string(Tensor::from<bool>({true}, {})) == "tensor(true, shape=[], dtype=bool)");
  CHECK(to_string(zeros({0, 3})) == "tensor([], shape=[0, 3], dtype=f32)");
  CHECK(to_string(arange(2000)) ==
        "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=i64)");
}

TEST_CASE("shapes, dtypes and devices go to a stream") {
  const Tensor x = zeros({2, 3});
  std::ostringstream stream;
  stream << x.shape() << ' ' << x.dtype() << ' ' << x.device();
  CHECK(stream.str() == "[2, 3] f32 cpu");
}
