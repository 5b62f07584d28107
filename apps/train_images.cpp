#include "train_images.h"

#include <fmt/core.h>

#include "saved_run.h"
#include "terminal.h"
#include "training.h"

#include "mantissa/models/catalog.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/classification.h"

namespace mantissa::apps {
namespace {

data::ImageData load_data(const TrainFlags& flags) {
  const bool is_mnist = flags.program == Program::mnist;
  const std::filesystem::path folder = data_folder(flags, is_mnist ? "mnist" : "");
  download_if_asked(flags, is_mnist ? data::download_mnist : data::download_cifar10, folder);
  return data::load_images(folder);
}

ClassifierConfig config_for(const TrainFlags& flags, const models::Recipe& recipe,
                            const data::ImageData& data) {
  const Tensor& images = data.train.images;
  ClassifierConfig config{flags.model,      images.size(1),      {images.size(2), images.size(3)},
                          data.class_names, {recipe.pixel_mean}, {recipe.pixel_deviation}};
  while (std::ssize(config.classes) < data.classes) config.classes.push_back(concat(config.classes.size()));
  return config;
}

}  // namespace

void train_images(const TrainFlags& flags) {
  const models::CatalogEntry& entry = models::find_model(flags.model);
  const Training training(flags, entry.recipe, entry.gains_from_cpu_bf16);
  const models::Recipe& recipe = training.recipe();
  const data::ImageData data = load_data(flags);
  const ClassifierConfig config = config_for(flags, recipe, data);
  const auto model = config.make_model();
  if (const auto weights = initial_weights(flags)) nn::load_weights(*model, *weights);

  train::ClassificationTask task([&](const Tensor& batch) { return (*model)(batch); }, data,
                                 {.batch_size = recipe.batch_size,
                                  .shuffle = !flags.no_shuffle,
                                  .seed = static_cast<uint64_t>(flags.seed),
                                  .mean = config.pixel_mean,
                                  .deviation = config.pixel_deviation,
                                  .flip = recipe.flip,
                                  .crop_padding = recipe.crop_padding,
                                  .device = training.device()},
                                 recipe.label_smoothing);
  const Job job{.model = *model,
                .task = task,
                .data = concat(data.format, " in ", data.folder, ", ", data.train.size(), " training and ",
                               data.test.size(), " test images"),
                .samples = "images",
                .settings = {{"data", concat(data.format, " ", data.train.images.shape())},
                             {"flip", recipe.flip ? "yes" : "no"},
                             {"crop", concat(recipe.crop_padding)}},
                .files = {{config_file, to_json(config)}}};
  training.run(job, [](const std::filesystem::path&, const train::Metrics& metrics) {
    print_line(fmt::format("test accuracy {:.2f}%", 100 * metrics.at("test_accuracy")));
  });
}

}  // namespace mantissa::apps
