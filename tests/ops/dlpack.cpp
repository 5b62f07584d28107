#include "mantissa/core/dlpack.h"

#include <dlpack/dlpack.h>

#include "support/checks.h"

#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// Another library's 2x3 floats, after one that is not part of them.
struct Foreign {
  std::array<float, 7> values{-1, 0, 1, 2, 3, 4, 5};
  std::array<int64_t, 2> shape{2, 3};
  int releases = 0;
  DLManagedTensor managed{
      {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)},
      this,
      [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->releases; }};
};

}  // namespace

TEST_CASE("a view of any dtype goes through DLPack and back on the same memory, which outlives its handle") {
  for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::i64, DType::e4m3, DType::e5m2,
                            DType::f16, DType::bf16, DType::f32}) {
    const auto make = [&] { return ops::cast(here(arange(24)), dtype).as_strided({2, 3}, {1, 4}, 5); };
    const int64_t live = memory_stats(device()).live_bytes;
    DLManagedTensor* lent = to_dlpack(make());
    CHECK(lent->dl_tensor.device.device_type == (device() == Device::cpu ? kDLCPU : kDLCUDA));
    CHECK(lent->dl_tensor.strides[1] == 4);
    Tensor back = from_dlpack(lent);
    CHECK(back.bytes() == lent->dl_tensor.data);
    CHECK(identical(back, make()));
    back = {};
    CHECK(memory_stats(device()).live_bytes == live);
  }
}

TEST_CASE("another library's memory is shared both ways, and given back once, after the last view") {
  Foreign foreign;
  Tensor row = slice(from_dlpack(&foreign.managed), 0, 1, 2);
  foreign.values[4] = 30;
  CHECK(row.to_vector() == Floats{30, 4, 5});
  ops::copy(zeros({}), row);
  CHECK(foreign.values == std::array<float, 7>{-1, 0, 1, 2, 0, 0, 0});
  CHECK(foreign.releases == 0);
  row = {};
  CHECK(foreign.releases == 1);
}

TEST_CASE("what a tensor cannot be is refused, and stays its owner's") {
  const auto refuses = [](const std::function<void(DLTensor&)>& edit, const std::string& message) {
    Foreign foreign;
    edit(foreign.managed.dl_tensor);
    check_error<InputError>([&] { from_dlpack(&foreign.managed); }, message);
    CHECK(foreign.releases == 0);
  };
  std::array<int64_t, 2> reversed{3, -1};
  refuses([](DLTensor& given) { given.dtype.bits = 64; }, "no dtype of code 2 with 64 bits");
  refuses([](DLTensor& given) { given.device.device_type = kDLMetal; }, "neither the CPU nor");
  refuses([](DLTensor& given) { given.ndim = 9; }, "at most 8 axes");
  refuses([](DLTensor& given) { given.byte_offset = 2; }, "not aligned");
  refuses([&](DLTensor& given) { given.strides = reversed.data(); }, "cannot take the strides [3, -1]");
}
