#pragma once

#include <unordered_map>

#include "mantissa/amp/statistics.h"

namespace mantissa::amp {

/// Evenly spread elements of one tensor.
struct Sample {
  int64_t elements = 0;  ///< In the whole tensor.
  float amax = 0;
  DType dtype = DType::f32;
  std::vector<float> values;

  /// What it is held in, which is narrower than `dtype` if the op cast it.
  DType held_in = DType::f32;
  // Set if a recipe rounded it, and otherwise empty.
  std::optional<Quantizer> quantizer;
  Site site = Site::forward_input;
  std::vector<float> multipliers, rounded;
};

/// The same elements of any tensors with one shape, in the `order` of their axes.
std::vector<float> sample_values(const Tensor& tensor, const Axes& order);

struct SampledLayer {
  std::string layer, op;
  std::map<TensorRole, std::vector<Sample>> samples;
  std::optional<size_t> weight_input;
  Tensor weight;  ///< Undefined unless it is a parameter.
  std::vector<float> old_weights;
  uint64_t old_version = 0;
};

/// Keeps samples of the tensors of each op that is a product or has a parameter.
class Sampler final : public Observer {
 public:
  const std::vector<SampledLayer>& layers() const { return layers_; }
  const SampledLayer* find(const std::string& layer, const std::string& op) const;

 private:
  void before_op(const OpDef& op) override;
  void after_rounding(const RoundingEvent& event) override;
  void after_forward(const OpEvent& event) override;
  void after_backward(const BackwardEvent& event) override;

  /// Gives a layer the samples of the op that has just run. A recipe's outrank the others of their role.
  void hand_over(SampledLayer& layer, const std::vector<std::pair<TensorRole, Tensor>>& tensors,
                 Inputs held_in);

  std::vector<SampledLayer> layers_;
  std::map<std::pair<std::string, std::string>, size_t> by_name_;
  std::unordered_map<const Op*, size_t> by_call_;
  std::vector<Sample> rounded_;  ///< Those of the op that is running.
};

}  // namespace mantissa::amp
