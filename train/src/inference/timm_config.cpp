#include "inference/timm_config.h"

#include <algorithm>
#include <cmath>

#include "mantissa/data/limits.h"

namespace mantissa::train {
namespace {

constexpr int64_t most_timm_classes = 100'000;

[[noreturn]] void refuse_value(const std::string& key, const Json& value, const std::string& wanted) {
  throw InputError(key, " must be ", wanted, ", but is ", in_quotes(value.dump()));
}

/// `usual` is for a key that is missing or null, and shows what kind of value is wanted.
Json value_like(const Json& json, const char* key, const Json& usual) {
  Json value = json.value(key, Json());
  if (value.is_null()) return usual;
  const bool fits = usual.is_number_float()     ? value.is_number()
                    : usual.is_number_integer() ? value.is_number_integer()
                                                : value.type() == usual.type();
  if (!fits) refuse_value(key, value, "a value such as " + usual.dump());
  return value;
}

void require_value(const Json& json, const char* key, const Json& wanted) {
  if (const Json value = value_like(json, key, wanted); value != wanted)
    refuse_value(key, value, wanted.dump());
}

std::vector<int64_t> input_size_of(const Json& settings) {
  const Json size = value_like(settings, "input_size", {3, 224, 224});
  const auto is_side = [](const Json& side) {
    return side.is_number_integer() && side >= 1 && side <= data::max_image_side;
  };
  if (size.size() != 3 || !std::all_of(size.begin(), size.end(), is_side))
    refuse_value("input_size", size,
                 concat("channels, height and width, each from 1 to ", data::max_image_side));
  return size;
}

std::vector<float> channel_values(const Json& settings, const char* key, const Json& usual,
                                  int64_t channels) {
  const Json values = value_like(settings, key, usual);
  const auto is_real = [](const Json& value) {
    return value.is_number() && std::isfinite(value.get<float>());
  };
  if ((values.size() != 1 && std::ssize(values) != channels) ||
      !std::all_of(values.begin(), values.end(), is_real))
    refuse_value(key, values,
                 concat("a list of one number, or of one for each of the ", channels, " channels"));
  return values;
}

/// A class that the file does not name is called by its number.
std::vector<std::string> class_names_of(const Json& json, const Json& settings) {
  const int64_t count = value_like(json, "num_classes", value_like(settings, "num_classes", 1000));
  if (count < 1 || count > most_timm_classes)
    refuse_value("num_classes", count,
                 concat("from 1 to ", most_timm_classes, " for a model that classifies"));
  std::vector<std::string> classes(count);
  for (int64_t label = 0; label < count; ++label) classes[label] = concat(label);

  // timm has kept the names in each of these places.
  const Json names =
      json.value("label_names", settings.value("label_names", settings.value("labels", Json())));
  if (names.is_null()) return classes;
  const std::string wanted = concat("a list of ", count, " names, or names by label");
  if (!names.is_object() && !(names.is_array() && std::ssize(names) == count))
    refuse_value("label_names", names, wanted);
  for (const auto& [key, name] : names.items()) {
    const int64_t label = std::strtoll(key.c_str(), nullptr, 10);
    if (!name.is_string() || label < 0 || label >= count || concat(label) != key)
      refuse_value("label_names", names, wanted);
    classes[label] = name;
  }
  return classes;
}

/// timm gives these to the model's constructor.
void check_model_args(const Json& arguments, const ClassifierConfig& config) {
  const std::array only_for_training{"drop_rate", "drop_path_rate", "drop_block_rate", "zero_init_last"};
  const Json ours{{"in_chans", config.channels},
                  {"num_classes", config.classes.size()},
                  {"global_pool", "avg"},
                  {"output_stride", 32}};
  for (const auto& [key, value] : arguments.items()) {
    if (std::ranges::count(only_for_training, key) > 0) continue;
    if (!ours.contains(key))
      throw InputError("model_args sets ", in_quotes(key), ", which this model does not have");
    if (value != ours.at(key)) refuse_value("model_args." + key, value, ours.at(key).dump());
  }
}

}  // namespace

data::CenterCrop read_center_crop(const Json& json, const ClassifierConfig& config) {
  data::CenterCrop crop;
  crop.crop_pct = value_like(json, "crop_pct", crop.crop_pct);
  crop.crop_mode = data::crop_mode_names.parse(value_like(json, "crop_mode", "center").get<std::string>());
  crop.interpolation =
      data::resampling_names.parse(value_like(json, "interpolation", "bicubic").get<std::string>());
  if (crop.crop_mode == data::CropMode::border) {
    crop.fill.clear();
    // In fp32, 255 times a mean such as 0.3 is the tie that it is in timm.
    for (const float mean : config.pixel_mean)
      crop.fill.push_back(static_cast<uint8_t>(std::lrint(255 * std::clamp(mean, 0.0F, 1.0F))));
  }
  crop.check(config.channels);
  return crop;
}

ClassifierConfig timm_config(const Json& json) {
  const std::string architecture = value_like(json, "architecture", "resnet18");
  if (architecture != "resnet18" && architecture != "resnet34" && architecture != "resnet50")
    throw InputError("architecture must be resnet18, resnet34 or resnet50, but is ", in_quotes(architecture));
  // Early files have all their keys at the top.
  const Json settings =
      json.contains("pretrained_cfg") ? value_like(json, "pretrained_cfg", Json::object()) : json;
  require_value(json, "global_pool", "avg");
  require_value(settings, "label_offset", 0);

  const std::vector<int64_t> input = input_size_of(settings);
  ClassifierConfig config{
      .model = architecture,
      .channels = input[0],
      .size = {input[1], input[2]},
      .classes = class_names_of(json, settings),
      .pixel_mean = channel_values(settings, "mean", {0.485, 0.456, 0.406}, input[0]),
      .pixel_deviation = channel_values(settings, "std", {0.229, 0.224, 0.225}, input[0])};
  if (std::ranges::min(config.pixel_deviation) <= 0) refuse_value("std", settings.at("std"), "positive");
  check_model_args(value_like(json, "model_args", Json::object()), config);
  data::CenterCrop& crop = config.crop.emplace(read_center_crop(settings, config));
  // In this one case timm ignores the interpolation that the file names.
  if (crop.crop_mode == data::CropMode::center && config.size.height != config.size.width)
    crop.interpolation = data::Resampling::bilinear;
  return config;
}

}  // namespace mantissa::train
