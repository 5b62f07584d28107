#include "class_layout.h"

#include <array>

#include "image_formats.h"

#include "mantissa/core/messages.h"

namespace mantissa::data {
namespace {

using Folders = std::vector<fs::path>;

constexpr int most_class_levels = 3;
constexpr std::array<std::string_view, 2> train_words{"train", "training"};
constexpr std::array<std::string_view, 8> test_words{"test",       "testing", "val",  "valid",
                                                     "validation", "dev",     "eval", "evaluation"};

/// Those that can be read.
Folders subfolders(const FileTree& tree, const fs::path& folder) {
  Folders folders;
  for (const auto& [path, is_folder] : tree.list(folder)) {
    if (is_folder && (tree.is_archive() || access(path.c_str(), R_OK | X_OK) == 0)) folders.push_back(path);
  }
  return folders;
}

/// In the folder itself, or up to `levels` below it.
bool has_images(const FileTree& tree, const fs::path& folder, int levels) {
  return std::ranges::any_of(tree.list(folder), is_image) ||
         (levels > 0 && std::ranges::any_of(subfolders(tree, folder), [&](const fs::path& inner) {
            return has_images(tree, inner, levels - 1);
          }));
}

Folders image_folders(const FileTree& tree, const fs::path& folder) {
  Folders folders = subfolders(tree, folder);
  std::erase_if(folders, [&](const fs::path& inner) { return !has_images(tree, inner, most_class_levels); });
  return folders;
}

/// Those whose names have one of the words, as seg_train and Test2017 do, in the words' order.
Folders named_with(const Folders& folders, std::span<const std::string_view> words) {
  Folders named;
  for (const std::string_view word : words) {
    std::ranges::copy_if(folders, std::back_inserter(named), [&](const fs::path& folder) {
      std::string name = lower_case(concat(" ", folder.filename(), " "));
      std::ranges::replace_if(
          name, [](unsigned char letter) { return std::isalpha(letter) == 0; }, ' ');
      return name.find(concat(" ", word, " ")) != std::string::npos && std::ranges::count(named, folder) == 0;
    });
  }
  return named;
}

/// Unpacking often puts a folder inside another of its name.
fs::path unwrapped(const FileTree& tree, const fs::path& folder) {
  const Folders inner = subfolders(tree, folder);
  return inner.size() == 1 && inner[0].filename() == folder.filename() ? inner[0] : folder;
}

bool has_classes_below(const FileTree& tree, const fs::path& folder, int levels) {
  if (has_images(tree, folder, 0)) return false;
  const Folders inner = image_folders(tree, folder);
  return inner.size() > 1 ||
         (inner.size() == 1 && levels > 0 && has_classes_below(tree, inner[0], levels - 1));
}

/// A folder named train is a class like any other, unless it has class folders of its own.
Folders training_folders(const FileTree& tree, const Folders& folders) {
  Folders found = named_with(folders, train_words);
  std::erase_if(
      found, [&](const fs::path& folder) { return image_folders(tree, unwrapped(tree, folder)).size() < 2; });
  return found;
}

}  // namespace

bool is_image(const FileTree::Entry& entry) {
  constexpr std::array endings{".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp"};
  return !entry.is_folder && std::ranges::count(endings, lower_case(entry.path.extension())) > 0;
}

bool holds_class_folders(const FileTree& tree, const fs::path& folder) {
  const Folders folders = image_folders(tree, folder);
  return folders.size() > 1 || !training_folders(tree, folders).empty();
}

ClassLayout::ClassLayout(const FileTree& tree, const fs::path& folder) : training(folder) {
  const Folders folders = image_folders(tree, folder);
  const Folders trains = training_folders(tree, folders);
  if (trains.size() > 1)
    throw InputError(folder, " has both ", trains[0].filename(), " and ", trains[1].filename(),
                     "; name one with ", OptionName::data_path, ", or move the other");
  if (trains.size() == 1) {
    training = unwrapped(tree, trains[0]);
    Folders rest = folders;
    std::erase(rest, trains[0]);
    for (const fs::path& test : named_with(rest, test_words)) {
      tests.push_back(unwrapped(tree, test));
      std::erase(rest, test);
    }
    others = rest;
    return;
  }
  if (const Folders loose = named_with(folders, train_words);
      !loose.empty() && folders.size() <= 4 && !named_with(folders, test_words).empty())
    throw InputError(loose[0], " has its images loose; put each in a folder named for its class");
  for (const fs::path& inner : folders) {
    if (!has_classes_below(tree, inner, most_class_levels)) continue;
    throw InputError(folder, " holds several data sets, or classes with folders of their own, such as ",
                     inner, "; name one set with ", OptionName::data_path,
                     ", or move the classes into a folder named train");
  }
}

}  // namespace mantissa::data
