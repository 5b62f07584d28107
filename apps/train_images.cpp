#include "train_images.h"

#include <fmt/format.h>

#include <charconv>
#include <numeric>

#include "recipe_optimizer.h"
#include "saved_run.h"
#include "terminal.h"
#include "training.h"

#include "mantissa/data/checksum.h"
#include "mantissa/models/catalog.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/classification.h"

namespace mantissa::apps {
namespace {

Size2d parse_image_size(const std::string& text) {
  Size2d size;
  const char* const end = text.data() + text.size();
  const char* rest = std::from_chars(text.data(), end, size.height).ptr;
  size.width = size.height;
  if (end - rest > 1 && (*rest == 'x' || *rest == 'X')) rest = std::from_chars(rest + 1, end, size.width).ptr;
  if (rest != end)
    throw InputError("--image-size takes a side or HEIGHTxWIDTH, such as 32 or 48x64, but got ",
                     in_quotes(text));
  return size;
}

/// That of the run that --init names. Any other config.json that lies beside the weights is not ours to
/// judge.
std::optional<ClassifierConfig> initial_config(const StartingPoint& start) {
  const auto file = start.file(config_file);
  return file && start.model() ? parse_classifier_config(file->path, file->contents) : std::nullopt;
}

data::ImageData load_data(const TrainFlags& flags, const std::filesystem::path& folder,
                          const std::optional<ClassifierConfig>& initial) {
  const bool is_mnist = flags.usual_data() == Program::mnist;
  data::ImageDataOptions options{.preferred_format = is_mnist ? "IDX" : "CIFAR-10",
                                 .only_preferred = !flags.data};
  if (flags.image_size) options.size = parse_image_size(*flags.image_size);
  if (initial) {
    options.file_size = initial->size;
    options.file_channels = initial->channels;
  }
  download_if_asked(flags, folder);
  return data::load_images(folder, options);
}

std::string list_classes(const std::vector<std::string>& names) {
  constexpr size_t most_shown = 4;
  const std::vector<std::string> shown(names.begin(),
                                       names.begin() + static_cast<int>(std::min(names.size(), most_shown)));
  return concat(names.size(), " classes (", join(shown), names.size() > most_shown ? ", ...)" : ")");
}

std::string fingerprint(const data::ImageSet& set) {
  return concat(set.images.shape(), ", checksum ", data::Checksum().add(set.images).add(set.labels).text());
}

/// Values for another number of channels give way to their mean.
std::vector<float> for_channels(const std::vector<float>& values, int64_t channels) {
  if (std::ssize(values) == channels) return values;
  return {std::accumulate(values.begin(), values.end(), 0.0F) / static_cast<float>(values.size())};
}

ClassifierConfig config_for(const TrainFlags& flags, const models::Recipe& recipe,
                            const data::ImageData& data) {
  const Tensor& images = data.train.images;
  ClassifierConfig config{flags.model,
                          images.size(1),
                          {images.size(2), images.size(3)},
                          data.class_names,
                          for_channels(recipe.pixel_mean, images.size(1)),
                          for_channels(recipe.pixel_deviation, images.size(1))};
  while (std::ssize(config.classes) < data.classes) config.classes.push_back(concat(config.classes.size()));
  return config;
}

/// On the CPU, so that a run starts from the same weights on every device.
void calibrate(models::Classifier& model, const data::ImageSet& set, int64_t images,
               data::ImageLoaderOptions loading) {
  constexpr int64_t most_values = int64_t{1} << 26;
  loading.batch_size = std::clamp<int64_t>(most_values / (set.images.numel() / set.size()), 1, images);
  loading.flip = false;
  loading.crop_padding = 0;
  loading.split_among_ranks = false;
  loading.device = Device::cpu;
  model.calibrate(data::ImageLoader(set, loading).batch(0, 0).inputs);
}

void print_accuracy(const std::filesystem::path& /*folder*/, const train::Metrics& metrics) {
  const auto one_view = metrics.find("test_accuracy_one_view");
  print_line(fmt::format("test accuracy {:.2f}%{}", 100 * metrics.at("test_accuracy"),
                         one_view != metrics.end()
                             ? fmt::format(" with six views, {:.2f}% with one", 100 * one_view->second)
                             : ""));
}

}  // namespace

void with_image_job(const TrainFlags& flags, const JobUse& use) {
  const models::CatalogEntry& entry = models::find_model(flags.model);
  const Training training(flags, entry.recipe, entry.gains_from_cpu_bf16);
  const models::Recipe& recipe = training.recipe();
  const std::optional<ClassifierConfig> initial = initial_config(training.start());
  data::ImageData data =
      load_data(flags, data_folder(flags, flags.usual_data() == Program::mnist ? "mnist" : ""), initial);
  const ClassifierConfig config = config_for(flags, recipe, data);
  const auto model = config.make_model();
  const data::ImageLoaderOptions loading{.batch_size = recipe.batch_size,
                                         .shuffle = !flags.no_shuffle,
                                         .seed = static_cast<uint64_t>(flags.seed),
                                         .mean = config.pixel_mean,
                                         .deviation = config.pixel_deviation,
                                         .flip = recipe.flip,
                                         .alternate_flips = recipe.alternate_flips,
                                         .crop_padding = recipe.crop_padding,
                                         .reflect_edges = recipe.reflect_edges,
                                         .device = training.device()};
  if (const auto& weights = training.start().weights()) {
    nn::load_weights(*model, *weights);
    if (initial && initial->classes != config.classes)
      data.notes.push_back(concat(*weights, " was trained on classes of other names"));
  } else if (recipe.calibration_images > 0) {
    calibrate(*model, data.train, recipe.calibration_images, loading);
  }

  train::ClassificationTask task(
      [&](const Tensor& batch) { return (*model)(batch); }, data, loading,
      {.label_smoothing = recipe.label_smoothing,
       .test_views = recipe.test_views,
       .before_batch = [&](int64_t epoch) { freeze_finished_groups(recipe, *model, epoch); }});
  const Job job{.model = *model,
                .task = task,
                .training_samples = data.train.size(),
                .data_path = data.folder,
                .data = concat(data.format, " in ", data.folder, ", ", data.train.size(), " training and ",
                               data.test.size(), " test images of ", list_classes(config.classes)),
                .samples = "images",
                .settings = {{"training_data", fingerprint(data.train)},
                             {"test_data", fingerprint(data.test)},
                             {"classes", join(config.classes)},
                             {"flip", recipe.flip ? "yes" : "no"},
                             {"crop", concat(recipe.crop_padding)}},
                .files = {{config_file, to_json(config)}},
                .notes = data.notes,
                .finish = print_accuracy};
  use(training, job);
}

void train_images(const TrainFlags& flags) { with_image_job(flags, &Training::run); }

}  // namespace mantissa::apps
