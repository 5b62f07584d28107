#include "trainers/flags/overrides.h"

#include "mantissa/train/make_optimizer.h"

namespace mantissa::apps {

models::Hyperparameters with_overrides(models::Hyperparameters hyperparameters, const TrainFlags& flags) {
  if (flags.optimizer && *flags.optimizer != hyperparameters.optimizer) {
    if (*flags.optimizer == "muon")
      throw InputError(
          "--optimizer muon needs a recipe with rates for the biases and the head, as airbench has");
    if (hyperparameters.optimizer == "muon" && !flags.lr)
      throw InputError("this model's rate is one for Muon, so --optimizer ", *flags.optimizer, " needs --lr");
    hyperparameters = train::with_optimizer(hyperparameters, *flags.optimizer);
  }
  if (flags.schedule) hyperparameters.schedule = *flags.schedule;
  if (flags.clip_norm) hyperparameters.clip_norm = flags.clip_norm;
  hyperparameters.epochs = flags.epochs.value_or(hyperparameters.epochs);
  hyperparameters.batch_size = flags.batch_size.value_or(hyperparameters.batch_size);
  for (models::SgdGroup& group : hyperparameters.sgd_groups)
    group.lr *= flags.lr.value_or(hyperparameters.lr) / hyperparameters.lr;
  hyperparameters.lr = flags.lr.value_or(hyperparameters.lr);
  hyperparameters.momentum = flags.momentum.value_or(hyperparameters.momentum);
  hyperparameters.weight_decay = flags.weight_decay.value_or(hyperparameters.weight_decay);
  hyperparameters.label_smoothing = flags.label_smoothing.value_or(hyperparameters.label_smoothing);
  hyperparameters.flip = flags.flip.value_or(hyperparameters.flip);
  hyperparameters.crop_padding =
      flags.crop.value_or(flags.random_resized_crop ? 0 : hyperparameters.crop_padding);
  hyperparameters.test_time_augmentation =
      flags.test_time_augmentation.value_or(hyperparameters.test_time_augmentation && hyperparameters.flip);
  if (!(hyperparameters.label_smoothing >= 0 && hyperparameters.label_smoothing <= 1))
    throw InputError("--label-smoothing must be from 0 to 1, but is ", hyperparameters.label_smoothing);
  if (flags.min_crop_scale && !flags.random_resized_crop)
    throw InputError("--min-crop-scale needs --random-resized-crop");
  if (const double scale = flags.min_crop_scale.value_or(1); !(scale > 0 && scale <= 1))
    throw InputError("--min-crop-scale must be above 0 and at most 1, but is ", scale);
  return hyperparameters;
}

}  // namespace mantissa::apps
