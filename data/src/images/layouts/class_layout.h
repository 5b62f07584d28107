#pragma once

#include <array>
#include <span>

#include "sources/file_tree.h"

#include "mantissa/data/split.h"

namespace mantissa::data {

// With Split::by_position, these know only the names and formats that the first release did.

using Words = std::span<const std::string_view>;

inline constexpr std::array<std::string_view, 2> train_words{"train", "training"};
inline constexpr std::array<std::string_view, 8> test_words{"test",       "testing", "val",  "valid",
                                                            "validation", "dev",     "eval", "evaluation"};

/// For example, seg_train, TrainImages, trainset and Train2017 all have the word "train".
bool has_word(std::string_view name, Words words, Split split = Split::by_content);
/// Judged by the file's extension.
bool is_image(const fs::path& file, Split split = Split::by_content);
/// Whether it has images, but no folders that stand for classes.
bool has_unsorted_images(const FileTree& tree, const fs::path& folder);

/// Which folders of a set of images hold its class folders.
struct ClassLayout {
  /// A layout that could be read in two ways is an InputError.
  ClassLayout(const FileTree& tree, const fs::path& folder, Split split);

  fs::path training;
  std::vector<fs::path> tests;   ///< Candidates for the test folder, the likeliest first.
  std::vector<fs::path> others;  ///< The remaining folders at that level.
};

}  // namespace mantissa::data
