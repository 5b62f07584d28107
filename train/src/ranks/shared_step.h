#pragma once

#include <unordered_map>

#include "mantissa/autograd/observer.h"
#include "mantissa/train/trainer.h"

namespace mantissa::train {

/// Gives every rank the first one's weights, buffers and random streams.
void copy_first_rank(const nn::ModuleBase& model, const std::vector<Parameter>& parameters, Device device);

/// Adds to a count of saturations what the other ranks have counted since it was `earlier` on all of them.
void add_others_saturations(const Tensor& count, const Tensor& earlier);

/// Makes one step of all ranks' passes. Afterwards each has the same gradients, loss, buffers, amax and
/// random streams, so that all reach the same verdict and the same weights.
class SharedStep final : private Observer {
 public:
  /// Before any pass.
  SharedStep(const Trainer& trainer, const std::vector<Parameter>& parameters);

  /// Runs the step's last forward and backward pass, and reduces each bucket of gradients as it fills. The
  /// step's size weighs this rank against the others. If none was given, it is that of the step's loss.
  void last_pass(Tape& tape, const WeightedLoss& part, amp::LossScaler& scaler);

 private:
  struct Slot {
    Parameter parameter;
    size_t bucket;
    Tensor gradient;  ///< A view of the bucket.
    bool is_filled = false, is_present = false;
  };
  struct Bucket {
    Tensor values;
    size_t unfilled = 0;
  };
  struct Buffer {
    Tensor values;
    uint64_t version;
  };

  void after_gradient(const GradientEvent& event) override;

  void weigh(const Tensor& size);
  void lay_out_buckets();
  void fill(Slot& slot, const Tensor& last_gradient);
  std::vector<Tensor> agree_on_what_changed();
  void average(const std::vector<Tensor>& tensors);
  void merge_rounding_state();

  Device device_;
  amp::RoundingState* rounding_;
  Tensor earlier_saturations_;
  std::vector<Slot> slots_;  ///< In the order in which backward usually reaches them.
  std::unordered_map<const void*, size_t> slot_of_;
  std::vector<Bucket> buckets_;
  size_t buckets_sent_ = 0;
  int64_t elements_ = 0;
  std::vector<Buffer> buffers_;
  std::string signature_;  ///< What the ranks must agree on, or their weights would part.
  Tensor share_;
};

}  // namespace mantissa::train
