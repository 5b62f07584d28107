#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace mantissa {

/// What a message may tell its reader to change.
enum class OptionName : uint8_t {
  data_path,
  download,
  image_size,
  skip_bad_images,
  label_column,
  languages,
  text_files,
  vocabulary_size,
  run_folder,
  resume,
  overwrite,
  statistics,
  no_graph,
};

/// The option's name in C++, unless the program has given it another.
std::string to_string(OptionName option);
/// For a program that offers the options as flags. Call it before starting any thread.
void rename_options(const std::map<OptionName, std::string>& names);

/// Prints "note: " and one line on standard error, on the first rank only.
void print_note(const std::string& text);

}  // namespace mantissa
