#include "trainers/images/image_source.h"

#include <charconv>

#include "trainers/data_folder.h"
#include "trainers/flags/validation.h"
#include "trainers/images/image_memory.h"

namespace mantissa::apps {
namespace {

constexpr const char* new_pixels_setting = "decoded_anew";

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

std::string fingerprint(const data::ImageSet& set) {
  return concat(set.shape(), ", checksum ", set.checksum().text());
}

/// Compares the fingerprints with the earlier run's: up to ',' for the counts of images, and up to
/// ']' for their shapes.
bool fingerprints_match_up_to(char last, const StartingPoint& start, const train::Settings& settings) {
  return std::ranges::all_of(std::array{"training_data", "test_data"}, [&](const char* name) {
    const std::string& own = settings.at(name);
    return start.setting(name).starts_with(own.substr(0, own.find(last) + 1));
  });
}

ImageSource load(const std::filesystem::path& folder, const data::ImageDataOptions& options) {
  ImageSource source{data::load_images(folder, options)};
  source.settings = {{"training_data", fingerprint(source.data.train)},
                     {"test_data", fingerprint(source.data.test)},
                     {split_setting, split_name(options.split)}};
  if (source.data.validation) source.settings[validation_setting] = fingerprint(*source.data.validation);
  return source;
}

/// The first release decoded and resized by other arithmetic, so only the shapes of its images can be
/// checked. Such a run keeps its old fingerprints, and later resumes also check a new one.
void carry_over_fingerprints(ImageSource& source, const StartingPoint& start) {
  train::Settings& settings = source.settings;
  const std::string own = concat(settings["training_data"], "; ", settings["test_data"]);
  const bool is_first_time = start.setting(split_setting).empty() &&
                             own != concat(start.setting("training_data"), "; ", start.setting("test_data"));
  if (!fingerprints_match_up_to(']', start, settings) ||
      (!is_first_time && start.setting(new_pixels_setting).empty()))
    return;
  settings[new_pixels_setting] = own;
  for (const char* name : {"training_data", "test_data"}) settings[name] = start.setting(name);
  if (is_first_time)
    source.data.notes.emplace_back(
        "an earlier release began this run, and decoded its images otherwise, so only their number and size "
        "could be checked; the test figures hold if no file has been renamed or replaced");
}

/// Reloads the data with the split of --init's run, if it is that run's data. Its weights were trained on
/// most of what another split would hold out.
std::optional<ImageSource> load_with_earlier_split(const data::ImageData& data,
                                                   data::ImageDataOptions options,
                                                   const StartingPoint& start) try {
  options.split = start.split();
  ImageSource source = load(data.folder, options);
  const auto count = [](const data::ImageData& each) {
    return each.train.size() + each.test.size() + (each.validation ? each.validation->size() : 0);
  };
  if (!fingerprints_match_up_to(',', start, source.settings) || count(source.data) != count(data)) return {};
  return source;
} catch (const InputError&) {
  return {};
}

}  // namespace

ImageSource load_image_source(const TrainFlags& flags, const StartingPoint& start,
                              const std::optional<train::ClassifierConfig>& earlier) {
  const bool is_mnist = flags.default_trainer() == Program::mnist;
  data::ImageDataOptions options{.preferred_format = is_mnist ? "IDX" : "CIFAR-10",
                                 .only_preferred = !flags.data,
                                 .label_column = flags.label_column,
                                 .skip_bad_images = flags.skip_bad_images,
                                 .split = start.is_resumed() ? start.split() : data::Split::by_content,
                                 .validation = validation_options(flags, start),
                                 .max_decoded_bytes = max_decoded_bytes(flags)};
  if (flags.image_size) options.size = parse_image_size(*flags.image_size);
  if (earlier) {
    options.file_size = earlier->size;
    options.file_channels = earlier->channels;
    options.class_names = earlier->classes;
    options.crop = earlier->crop;
  }
  const std::filesystem::path folder = data_folder(flags, is_mnist ? "mnist" : "");
  download_if_asked(flags, folder);
  ImageSource source = load(folder, options);
  if (start.is_resumed() && !source.data.has_exact_pixels) carry_over_fingerprints(source, start);
  const bool has_same_classes = source.data.class_names == options.class_names;
  HeldOut held_out = source.data.is_held_out ? HeldOut::full_fraction : HeldOut::none;
  if (options.split != start.split() && source.data.is_held_out && has_same_classes) {
    if (std::optional<ImageSource> resplit = load_with_earlier_split(source.data, options, start)) {
      source = std::move(*resplit);
      held_out = HeldOut::same_as_earlier_run;
    }
  }
  if (const auto note = start.check_test_leakage(source.settings, held_out, has_same_classes))
    source.data.notes.push_back(*note);
  return source;
}

}  // namespace mantissa::apps
