#include "cuda/amax.h"
#include "cuda/kernels/batch_norm.h"
#include "cuda/kernels/layer_norm.h"
#include "cuda/launch/columns.h"
#include "cuda/views/choice.h"

#include "mantissa/ops/group_norm.h"

namespace mantissa::ops::cuda {
namespace {

/// Calls `use` with the NormMatrix that fits these tensors. `grad` and `result` may be undefined.
template <class Use>
void with_matrix(const Tensor& grad, const Tensor& input, const Normalization& given, const Tensor& result,
                 Use use) {
  const auto floats = [](const Tensor& vector) { return const_cast<float*>(data_of<float>(vector)); };
  const Tensor mean = aligned(given.mean), inverse = aligned(given.inverse_deviation);
  const Tensor gain = aligned(given.gain), bias = aligned(given.bias);
  with_view(choose_view({input, grad, result}, {0, 1}, input.size(1)), [&]<class View>(View) {
    use(NormMatrix<View>{.input = reader<View>(input, {0, 1}),
                         .grad = reader<View>(grad, {0, 1}),
                         .mean = floats(mean),
                         .inverse_deviation = floats(inverse),
                         .gain = {floats(gain)},
                         .bias = {floats(bias)},
                         .floor = floor_of(given.activation),
                         .is_centred = given.is_centred,
                         .rows = input.size(0),
                         .columns = input.size(1) / View::width});
  });
}

template <bool IsBackward>
void map_columns(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                 const Tensor& sums, Tensor& result) {
  with_matrix(grad, input, normalization, result, [&]<class View>(const NormMatrix<View>& matrix) {
    const auto launch = [&]<class Kernel>(Kernel) {
      for_each_thread(divide_up(input.size(0), Kernel::rows_in_thread) * matrix.columns.value,
                      Kernel{matrix, reader<FloatsBeside<View>>(sums, {0, 1}), writer<View>(result, {0, 1})});
    };
    normalization.activation == Activation::gelu ? launch(NormalizeColumns<View, IsBackward, true>())
                                                 : launch(NormalizeColumns<View, IsBackward, false>());
  });
}

}  // namespace

void normalize_rows(const Tensor& input, float epsilon, Normalization& normalization, Tensor& result) {
  with_matrix({}, input, normalization, result, [&]<class View>(const NormMatrix<View>& matrix) {
    for_each_team(input.size(0), team_for(matrix.columns.value),
                  NormalizeRows<View>{matrix, epsilon, writer<View>(result, {0, 1}),
                                      amax_if_wanted(Producer::layer_norm, result)});
  });
}

void normalize_rows_backward(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                             Tensor& result) {
  with_matrix(grad, input, normalization, result, [&]<class View>(const NormMatrix<View>& matrix) {
    for_each_team(input.size(0), team_for(matrix.columns.value),
                  NormalizeRowsBackward<View>{matrix, writer<View>(result, {0, 1})});
  });
}

void measure_columns(const Tensor& input, float epsilon, const RunningMoments& running,
                     Normalization& normalization) {
  const int64_t columns = input.size(1);
  Tensor partial;
  with_view(choose_view({input}, {0, 1}, columns), [&]<class View>(View) {
    const ColumnChunks chunks(input.size(0), columns / View::width);
    partial = Tensor::empty({chunks.count(), 4, columns}, {DType::f32, Device::cuda});
    chunks.launch(
        MeasureColumns<View>{reader<View>(input, {0, 1}), chunks.columns, {mutable_address_of(partial)}});
  });
  Moments moved = running.moments;
  ColumnChunks(partial.size(0), columns)
      .launch(FinishColumns{data_of<float>(partial), columns, epsilon, running.momentum,
                            mutable_data_of<float>(normalization.mean),
                            mutable_data_of<float>(normalization.inverse_deviation), writer(moved.mean, {0}),
                            writer(moved.variance, {0})});
}

void normalize_columns(const Tensor& input, const Normalization& normalization, Tensor& result) {
  map_columns</*IsBackward=*/false>(/*grad=*/{}, input, normalization, /*sums=*/{}, result);
}

void normalize_columns_backward(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                                const Tensor& sums, Tensor& result) {
  map_columns</*IsBackward=*/true>(grad, input, normalization, sums, result);
}

// A GPU has arithmetic to spare, so both of its kernels work the activation out.
Tensor back_through_activation(const Tensor& grad, const Tensor& /*input*/,
                               Normalization& /*normalization*/) {
  return grad;
}

void normalization_sums(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                        Tensor& sums) {
  Tensor totals = ops::reshape(sums, {1, 2, input.size(1)});
  with_matrix(grad, input, normalization, {}, [&]<class View>(const NormMatrix<View>& matrix) {
    const ColumnChunks chunks(input.size(0), matrix.columns.value);
    Tensor partial =
        chunks.count() == 1 ? totals : Tensor::empty({chunks.count(), 2, input.size(1)}, sums.options());
    const FloatsBeside<View> written{mutable_address_of(partial)};
    if (normalization.by_rows) {
      chunks.launch(SumNormGradients<View, true, false>{matrix, written});
    } else if (normalization.activation == Activation::gelu) {
      chunks.launch(SumNormGradients<View, false, true>{matrix, written});
    } else {
      chunks.launch(SumNormGradients<View, false, false>{matrix, written});
    }
    if (chunks.count() > 1) reduce(Reducer::sum, partial, {0}, totals);
  });
}

// Group norm is made of element-wise passes and sums.

PixelSums pixel_sums(const Tensor& x, const Tensor& origin, const Tensor& grad) {
  const Tensor centred = ops::map(Formula::sub, DType::f32, x, origin),
               &terms = grad.defined() ? grad : centred;
  const Tensor plain = ops::reduce(Reducer::sum, terms, {1}, DType::f32);
  map_into(Formula::mul, centred, centred, terms);
  return {plain, ops::reduce(Reducer::sum, centred, {1}, DType::f32)};
}

void along_channel_lines(const Tensor& x, const ChannelLine& line, const Tensor& grad, Tensor& result) {
  const Tensor centred = ops::map(Formula::sub, DType::f32, x, line.origin);
  map_into(Formula::mul_add, grad.defined() ? centred : result, centred, line.slope, line.offset);
  if (grad.defined()) map_into(Formula::mul_add, result, grad, line.grad_factor, centred);
}

}  // namespace mantissa::ops::cuda
