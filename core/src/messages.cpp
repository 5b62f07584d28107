#include "mantissa/core/messages.h"

#include <cstdio>

#include "mantissa/core/ranks.h"

namespace mantissa {
namespace {

std::map<OptionName, std::string>& option_names() {
  static std::map<OptionName, std::string> names{
      {OptionName::data_path, "the path argument"},
      {OptionName::download, "a function of mantissa/data/download.h"},
      {OptionName::image_size, "ImageDataOptions::size"},
      {OptionName::skip_bad_images, "ImageDataOptions::skip_bad_images"},
      {OptionName::label_column, "ImageDataOptions::label_column"},
      {OptionName::languages, "the two languages"},
      {OptionName::text_files, "data::load_parallel_text()"},
      {OptionName::vocabulary_size, "its size"},
      {OptionName::run_folder, "folder"},
      {OptionName::resume, "EarlierRun::resume"},
      {OptionName::overwrite, "EarlierRun::overwrite"},
      {OptionName::statistics, "RunOptions::stats_every"},
      {OptionName::no_graph, "TrainerOptions::graph = false"}};
  return names;
}

}  // namespace

std::string to_string(OptionName option) { return option_names().at(option); }

void rename_options(const std::map<OptionName, std::string>& names) {
  for (const auto& [option, name] : names) option_names()[option] = name;
}

void print_note(const std::string& text) {
  if (launched_ranks().is_first()) std::fprintf(stderr, "note: %s\n", text.c_str());
}

}  // namespace mantissa
