#include <fmt/chrono.h>

#include "exit_status.h"
#include "plan_table.h"
#include "progress_display.h"
#include "train_flags.h"

#include "mantissa/core/file.h"
#include "mantissa/mantissa.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

models::Recipe with_overrides(models::Recipe recipe, const TrainFlags& flags) {
  recipe.epochs = flags.epochs.value_or(recipe.epochs);
  recipe.batch_size = flags.batch_size.value_or(recipe.batch_size);
  recipe.lr = flags.lr.value_or(recipe.lr);
  recipe.momentum = flags.momentum.value_or(recipe.momentum);
  return recipe;
}

data::ImageData load_data(const TrainFlags& flags) {
  const fs::path folder = flags.data ? fs::path(*flags.data) : data::default_data_folder();
  if (flags.download) {
    ProgressBar bar;
    bool announced = false;
    data::download_cifar10(folder, flags.download_url, [&](int64_t received, int64_t total) {
      if (!std::exchange(announced, true)) print_line(concat("downloading ", flags.download_url));
      if (bar.is_due())
        bar.draw(static_cast<double>(received) / static_cast<double>(total),
                 concat(received / 1'000'000, " MB"));
    });
  }
  return data::load_images(folder);
}

train::Schedule make_schedule(const TrainFlags& flags, int64_t steps) {
  if (flags.schedule == "linear") return train::Schedule::linear(steps, flags.warmup);
  if (flags.schedule == "cosine") return train::Schedule::cosine(steps, flags.warmup);
  return train::Schedule::constant(flags.warmup);
}

double weight_decay(const TrainFlags& flags) {
  return flags.weight_decay.value_or(flags.optimizer == "adamw" ? train::AdamWOptions().weight_decay : 0);
}

std::unique_ptr<train::Optimizer> make_optimizer(const TrainFlags& flags, const models::Recipe& recipe,
                                                 const nn::ModuleBase& model,
                                                 const train::Schedule& schedule) {
  const std::vector<train::ParameterGroup> groups{
      {model.parameters(), recipe.lr, recipe.momentum, weight_decay(flags)}};
  if (flags.optimizer == "adamw")
    return std::make_unique<train::AdamW>(groups, train::AdamWOptions{.schedule = schedule});
  return std::make_unique<train::Sgd>(groups, train::SgdOptions{.schedule = schedule});
}

/// What a resumed run must repeat. The number of epochs may change, unless the schedule depends on it.
train::Settings settings_of(const TrainFlags& flags, const models::Recipe& recipe,
                            const data::ImageData& data, const train::Trainer& trainer) {
  return {
      {"model", flags.model},
      {"data", concat(data.format, " ", data.train.images.shape())},
      {"batch_size", concat(recipe.batch_size)},
      {"optimizer", flags.optimizer},
      {"lr", concat(recipe.lr)},
      {"momentum", concat(recipe.momentum)},
      {"weight_decay", concat(weight_decay(flags))},
      {"clip_norm", flags.clip_norm ? concat(*flags.clip_norm) : "none"},
      {"schedule", flags.schedule == "constant" ? flags.schedule
                                                : concat(flags.schedule, " over ", recipe.epochs, " epochs")},
      {"warmup", concat(flags.warmup)},
      {"loss_scale", describe_loss_scaling(trainer.scaler().scaling())},
      {"seed", concat(flags.seed)},
      {"shuffle", flags.no_shuffle ? "no" : "yes"},
      {"flip", flags.flip ? "yes" : "no"},
      {"crop", concat(flags.crop)}};
}

/// Creates it, so that two runs that start in the same second get different ones.
fs::path new_run_folder(std::string_view model) {
  create_folder("runs");
  const std::string stem = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", model, fmt::localtime(std::time(nullptr)));
  fs::path folder = stem;
  for (int attempt = 2; !fs::create_directory(folder); ++attempt) folder = concat(stem, "-", attempt);
  return folder;
}

train::EarlierRun earlier_run(const TrainFlags& flags) {
  if (flags.resume) return train::EarlierRun::resume;
  return flags.overwrite ? train::EarlierRun::overwrite : train::EarlierRun::refuse;
}

void print_banner(const TrainFlags& flags, const models::Recipe& recipe, const data::ImageData& data,
                  const train::Trainer& trainer, Device device) {
  int64_t weights = 0;
  for (const Parameter& parameter : trainer.model().parameters()) weights += parameter.numel();
  print_line(aligned_table({
      {"device", describe_device(flags.precision, device)},
      {"precision", describe_precision(trainer, device)},
      {"data", concat(data.format, " in ", data.folder, ", ", data.train.size(), " training and ",
                      data.test.size(), " test images")},
      {"model", fmt::format("{}, {} parameters; {} at {}, batch {}, epochs {}, seed {}", flags.model, weights,
                            flags.optimizer, recipe.lr, recipe.batch_size, recipe.epochs, flags.seed)},
  }));
}

void print_plan(const train::Trainer& trainer, train::Task& task) {
  task.select_batch(0, 0);
  const amp::Autocast autocast = trainer.autocast();
  print_line("\n" + plan_table(amp::trace_plan([&] { task.loss(); })));
}

void train_classifier(const TrainFlags& flags) {
  // What can be checked without the data comes first, so that a slip does not wait for a download.
  const Device device = choose_device(flags.precision);
  const models::CatalogEntry& entry = models::find_model(flags.model);
  const amp::Policy policy = choose_policy(flags.precision, device, entry.gains_from_cpu_bf16);
  train::TrainerOptions trainer_options = choose_trainer_options(flags.precision);
  if (flags.clip_norm) trainer_options.max_grad_norm = *flags.clip_norm;
  const models::Recipe recipe = with_overrides(entry.recipe, flags);

  const data::ImageData data = load_data(flags);
  const Tensor& images = data.train.images;
  manual_seed(flags.seed);
  const auto model = entry.make({images.size(1), {images.size(2), images.size(3)}, data.classes});
  if (flags.init) nn::load_weights(*model, *flags.init);
  model->set_device(device);
  train::ClassificationTask task([&](const Tensor& batch) { return (*model)(batch); }, data,
                                 {.batch_size = recipe.batch_size,
                                  .shuffle = !flags.no_shuffle,
                                  .seed = static_cast<uint64_t>(flags.seed),
                                  .mean = {recipe.pixel_mean},
                                  .deviation = {recipe.pixel_deviation},
                                  .flip = flags.flip,
                                  .crop_padding = flags.crop,
                                  .device = device});
  const auto optimizer =
      make_optimizer(flags, recipe, *model, make_schedule(flags, recipe.epochs * task.batches_per_epoch()));
  train::Trainer trainer(*model, *optimizer, policy, trainer_options);

  print_banner(flags, recipe, data, trainer, device);
  if (flags.plan) return print_plan(trainer, task);

  const train::RunOptions options{.folder = flags.out ? fs::path(*flags.out) : new_run_folder(flags.model),
                                  .epochs = recipe.epochs,
                                  .max_steps = flags.max_steps,
                                  .checkpoint_every = flags.checkpoint_every,
                                  .log_every = flags.log_every,
                                  .earlier_run = earlier_run(flags),
                                  .settings = settings_of(flags, recipe, data, trainer)};
  ProgressDisplay display(recipe.epochs);
  const auto [progress, metrics] = train::run(trainer, task, options, &display);
  print_line(fmt::format("{} steps ({} skipped) in {:.1f} s; saved in {}", progress.steps,
                         progress.skipped_steps, progress.seconds, options.folder.string()));
  print_line(fmt::format("test accuracy {:.2f}%", 100 * metrics.at("test_accuracy")));
}

}  // namespace
}  // namespace mantissa::apps

int main(int argc, char** argv) {
  using namespace mantissa::apps;
  return exit_status_of("train_cifar", [&] {
    if (const auto flags = parse_train_flags(argc, argv)) train_classifier(*flags);
  });
}
