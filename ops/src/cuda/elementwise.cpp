#include "cuda/kernels/elementwise.h"

#include "cuda/amax.h"
#include "cuda/copies.h"
#include "cuda/kernels/cells.h"
#include "cuda/kernels/creation.h"
#include "cuda/views/choice.h"

#include "mantissa/core/view.h"

namespace mantissa::ops::cuda {
namespace {

template <class T>
void set_scalar(const void* value, Tensor& result) {
  for_each(1, SetScalar<T>{mutable_data_of<T>(result), *static_cast<const T*>(value)});
}

/// One call of map(), with the operands that are on the GPU broadcast to the result's shape.
class MapCall {
 public:
  MapCall(Formula formula, const Operands& operands, Tensor& result)
      : formula_(formula), operands_(operands), result_(result), order_(result.memory_order()) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] == nullptr || operands[i]->device() != Device::cuda) continue;
      const bool fits = operands[i]->shape() == result.shape();
      tensors_[i] = fits ? *operands[i] : view::broadcast_to(*operands[i], result.shape());
    }
  }

  void launch() const {
    if (formula_ == Formula::identity && tensors_[0].defined() &&
        (try_rearranging(tensors_[0], result_) || try_cast()))
      return;
    if (runs_in_integers(formula_, operands_)) return on_elements<int64_t>();
    const auto& [a, b, c] = tensors_;
    with_view(choose_view({result_, a, b, c}, order_, result_.numel()),
              [&]<class View>(View) { on<View>(); });
  }

 private:
  template <class View, class T = float>
  MapOperand<View, T> operand(size_t i) const {
    const bool is_number = operands_[i] != nullptr && !tensors_[i].defined();
    return {reader<View>(tensors_[i], order_), is_number ? operands_[i]->item<T>() : 0};
  }

  template <class T>
  void on_elements() const {
    for_each_thread(result_.numel(),
                    MapElements<T>{formula_, writer(result_, order_), operand<Elements, T>(0),
                                   operand<Elements, T>(1), operand<Elements, T>(2)});
  }

  template <class View, Formula Which, class ResultView = View>
  void on_packs() const {
    const MapPacks<View, Which, ResultView> kernel{writer<ResultView>(result_, order_), operand<View>(0),
                                                   operand<View>(1), operand<View>(2)};
    for_each_thread(result_.numel() / View::width, kernel,
                    amax_if_wanted(static_cast<Producer>(Which), result_));
  }

  template <class View>
  void on() const {
#define MANTISSA_PACKS_CASE(name) \
  case Formula::name:             \
    return on_packs<View, Formula::name>();
    if constexpr (std::is_same_v<View, Elements>) {
      on_elements<float>();
    } else if constexpr (std::is_same_v<View, MixedPacks>) {
      switch (formula_) {
        MANTISSA_EXACT_FORMULAS(MANTISSA_PACKS_CASE) MANTISSA_REAL_FORMULAS(MANTISSA_PACKS_CASE)
      }
    } else {
      switch (formula_) { MANTISSA_TYPED_FORMULAS(MANTISSA_PACKS_CASE) default : break; }
      result_.numel() % MixedPacks::width == 0 ? on<MixedPacks>() : on<Elements>();
    }
#undef MANTISSA_PACKS_CASE
  }

  template <class From, class To>
  bool try_cast_as() const {
    if (tensors_[0].dtype() != dtype_of<From>() || result_.dtype() != dtype_of<To>()) return false;
    on_packs<Packs<From, 8>, Formula::identity, Packs<To, 8>>();
    return true;
  }

  bool try_cast() const {
    return result_.numel() % 8 == 0 && lies_in_packs(tensors_[0], order_) && lies_in_packs(result_, order_) &&
           (try_cast_as<float, Float16>() || try_cast_as<float, BFloat16>() ||
            try_cast_as<Float16, float>() || try_cast_as<BFloat16, float>());
  }

  Formula formula_;
  const Operands& operands_;
  Tensor& result_;
  Axes order_;
  std::array<Tensor, 3> tensors_;
};

}  // namespace

void write_scalar(const void* value, Tensor& result) {
  (result.dtype() == DType::f32 ? set_scalar<float> : set_scalar<int64_t>)(value, result);
}

void map(Formula formula, const Operands& operands, Tensor& result) {
  MapCall(formula, operands, result).launch();
}

void step_cells(const CellArrays& arrays) { for_each(arrays.rows * arrays.width, StepCells{arrays}); }

void fill_indices(Tensor& result) { for_each(result.numel(), FillIndices{mutable_data_of<int64_t>(result)}); }

void dropout(const Tensor& input, const Axes& order, const DropoutMask& mask, Tensor& result) {
  with_view(choose_view({result, input}, order, result.numel()), [&]<class View>(View) {
    const auto written = writer<View>(result, order);
    const Amax amax = amax_if_wanted(Producer::dropout, result);
    const std::lock_guard lock(gpu().mutex);
    for_each_thread(result.numel() / View::width,
                    Dropout<View>{stage(mask), reader<View>(input, order), written}, amax);
  });
}

void fill_random(Distribution distribution, const RandomSequence& sequence, uint64_t bound, Tensor& result) {
  const std::lock_guard lock(gpu().mutex);
  for_each(result.numel(), FillRandom{stage(sequence), distribution, bound, mutable_address_of(result)});
}

}  // namespace mantissa::ops::cuda
