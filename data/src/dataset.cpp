#include "mantissa/data/dataset.h"

#include "mantissa/core/error.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::data {
namespace {

LoaderOptions ordered_on_host(LoaderOptions options) {
  options.device = Device::cpu;
  return options;
}

/// The first value of a batch decides the shape of `stack`.
void put_row(Tensor& stack, int64_t row, int64_t rows, const Tensor& value, std::string_view what,
             int64_t sample) {
  if (!value.defined()) throw InputError("sample ", sample, " of the data set has no ", what);
  Shape shape = value.shape();
  shape.insert(0, rows);
  if (row == 0) stack = Tensor::empty(shape, value.options());
  if (shape != stack.shape() || value.dtype() != stack.dtype()) {
    throw InputError("the ", what, " of sample ", sample, " is ", value.dtype(), " ", value.shape(),
                     ", but another in its batch is ", stack.dtype(), " ",
                     stack.shape().slice(1, stack.rank()));
  }
  ops::copy(value, view::slice(stack, 0, row, row + 1));
}

}  // namespace

DataLoader::DataLoader(const Dataset& dataset, const LoaderOptions& options)
    : Loader(dataset.size(), ordered_on_host(options)), dataset_(dataset), device_(options.device) {}

Batch DataLoader::batch(int64_t epoch, int64_t index) {
  const std::vector<int64_t> samples = samples_of(epoch, index).to_vector<int64_t>();
  Batch batch;
  for (int64_t row = 0; row < std::ssize(samples); ++row) {
    const Sample sample = dataset_.get(samples[row], epoch);
    put_row(batch.inputs, row, std::ssize(samples), sample.input, "input", samples[row]);
    put_row(batch.targets, row, std::ssize(samples), sample.target, "target", samples[row]);
  }
  return {batch.inputs.detach_to(device_), batch.targets.detach_to(device_)};
}

}  // namespace mantissa::data
