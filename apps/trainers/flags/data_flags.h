#pragma once

#include "common/command_line.h"
#include "trainers/flags/train_flags.h"

// The flags for each kind of data, and for validating on some of it.

namespace mantissa::apps {

inline constexpr int64_t most_epochs = 1'000'000;

template <class Value>
CLI::Option* add_value(CLI::App& app, const std::string& name, Value& value, const std::string& type,
                       const std::string& help) {
  return app.add_option(name, value, help)->type_name(type)->check(not_empty());
}

void add_image_flags(CLI::App& app, TrainFlags& flags);
void add_text_flags(CLI::App& app, TrainFlags& flags);
void add_language_flags(CLI::App& app, TrainFlags& flags);
void add_validation_flags(CLI::App& app, TrainFlags& flags);

}  // namespace mantissa::apps
