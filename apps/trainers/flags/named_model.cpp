#include "trainers/flags/named_model.h"

#include "trainers/flags/config_options.h"
#include "trainers/starting_point.h"

#include "mantissa/train/saved_run.h"

namespace mantissa::apps {

Program trainer_of(const std::string& model) {
  if (model == "gpt-char" || model == "gpt2" || model == "llama") return Program::gpt;
  if (model == "bart") return Program::bart;
  return model == "mnist-cnn" ? Program::mnist : Program::cifar;
}

std::optional<std::string> implied_model(const TrainFlags& flags) {
  if (flags.model_config) {
    if (auto model = train::known_model_type(read_start(*flags.model_config, max_config_bytes))) return model;
  }
  return flags.init ? StartingPoint(flags).model() : std::nullopt;
}

bool names_language_model(int argc, char** argv) try {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras()->option_defaults()->take_last();
  TrainFlags flags{};
  app.add_option("--model", flags.model);
  app.add_option("--model-config", flags.model_config);
  app.add_option("--init", flags.init);
  app.add_option("--config", flags.config);
  app.add_option("--out", flags.out);
  const CLI::Option* resume = app.add_flag("--resume");
  app.parse(argc, argv);
  std::vector<std::filesystem::path> files;
  if (flags.config) files.emplace_back(*flags.config);
  if (flags.out && resume->count() > 0) files.push_back(std::filesystem::path(*flags.out) / flags_file);
  for (const std::filesystem::path& file : files) {
    for (const ConfigEntry& entry : parse_config(read_start(file, max_config_bytes))) {
      CLI::Option* option = app.get_option_no_throw("--" + entry.flag);
      if (option != nullptr && option->count() == 0) set_option(*option, entry);
    }
  }
  return trainer_of(flags.model.empty() ? implied_model(flags).value_or("") : flags.model) == Program::gpt;
} catch (const std::runtime_error&) {
  return false;  // Reading all the flags reports it.
}

}  // namespace mantissa::apps
