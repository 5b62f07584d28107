#include "images/layouts/class_layout.h"

#include <array>

#include "images/layouts/readers.h"

#include "mantissa/core/messages.h"

namespace mantissa::data {
namespace {

using Folders = std::vector<fs::path>;

constexpr int most_class_levels = 3;

struct FolderScanner {
  /// Only the readable ones.
  Folders subfolders(const fs::path& folder) const {
    Folders folders;
    for (const auto& [path, is_folder] : tree.list(folder)) {
      if (is_folder && (tree.is_archive() || access(path.c_str(), R_OK | X_OK) == 0)) folders.push_back(path);
    }
    return folders;
  }

  /// In the folder itself, or up to `levels` below it.
  bool has_images(const fs::path& folder, int levels) const {
    return std::ranges::any_of(
               tree.list(folder),
               [&](const auto& entry) { return !entry.is_folder && is_image(entry.path, split); }) ||
           (levels > 0 && std::ranges::any_of(subfolders(folder), [&](const fs::path& inner) {
              return has_images(inner, levels - 1);
            }));
  }

  Folders image_folders(const fs::path& folder) const {
    Folders folders = subfolders(folder);
    std::erase_if(folders, [&](const fs::path& inner) { return !has_images(inner, most_class_levels); });
    return folders;
  }

  /// The folders whose names have one of the words, in the words' order.
  Folders named_with(const Folders& folders, Words words) const {
    Folders named;
    for (size_t i = 0; i < words.size(); ++i) {
      std::ranges::copy_if(folders, std::back_inserter(named), [&](const fs::path& folder) {
        return has_word(folder.filename().native(), words.subspan(i, 1), split) &&
               std::ranges::count(named, folder) == 0;
      });
    }
    return named;
  }

  /// Unpacking often puts a folder inside another of the same name.
  fs::path unwrapped(const fs::path& folder) const {
    const Folders inner = subfolders(folder);
    return inner.size() == 1 && inner[0].filename() == folder.filename() ? inner[0] : folder;
  }

  bool has_classes_below(const fs::path& folder, int levels) const {
    if (has_images(folder, 0)) return false;
    const Folders inner = image_folders(folder);
    return inner.size() > 1 || (inner.size() == 1 && levels > 0 && has_classes_below(inner[0], levels - 1));
  }

  /// A folder named train is a class like any other, unless it has class folders of its own.
  Folders training_folders(const Folders& folders) const {
    Folders found = named_with(folders, train_words);
    std::erase_if(found, [&](const fs::path& folder) { return image_folders(unwrapped(folder)).size() < 2; });
    return found;
  }

  const FileTree& tree;
  Split split = Split::by_content;
};

}  // namespace

bool has_word(std::string_view name, Words words, Split split) {
  const bool takes_compounds = split != Split::by_position;
  std::string spaced = " ";
  for (size_t i = 0; i < name.size(); ++i) {
    const auto letter = static_cast<unsigned char>(name[i]);
    if (takes_compounds && i > 0 && std::isupper(letter) != 0 &&
        std::islower(static_cast<unsigned char>(name[i - 1])) != 0)
      spaced += ' ';
    spaced += std::isalpha(letter) != 0 ? static_cast<char>(std::tolower(letter)) : ' ';
  }
  spaced += ' ';
  return std::ranges::any_of(words, [&](std::string_view word) {
    return std::ranges::any_of(std::array{"", "set", "data", "images"}, [&](const char* tail) {
      return spaced.find(concat(" ", word, takes_compounds ? tail : "", " ")) != std::string::npos;
    });
  });
}

bool is_image(const fs::path& file, Split split) {
  constexpr std::array first_endings{".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp"};
  constexpr std::array later_endings{".webp", ".tif", ".tiff", ".gif", ".pgm", ".ppm"};
  const std::string ending = lower_case(file.extension());
  return std::ranges::count(first_endings, ending) > 0 ||
         (split != Split::by_position && std::ranges::count(later_endings, ending) > 0);
}

bool has_unsorted_images(const FileTree& tree, const fs::path& folder) {
  constexpr std::array<std::string_view, 4> image_words{"images", "image", "imgs", "img"};
  const FolderScanner scanner{tree};
  const Folders folders = scanner.image_folders(folder);
  if (folders.empty()) return scanner.has_images(folder, 0);
  if (folders.size() == 1) return !scanner.has_classes_below(folders[0], most_class_levels);
  const bool is_split =
      !scanner.named_with(folders, train_words).empty() && !scanner.named_with(folders, test_words).empty();
  return scanner.training_folders(folders).empty() &&
         (is_split || scanner.named_with(folders, image_words).size() == folders.size());
}

bool holds_class_folders(const FileTree& tree, const fs::path& folder) {
  const FolderScanner scanner{tree};
  const Folders folders = scanner.image_folders(folder);
  return folders.size() > 1 || !scanner.training_folders(folders).empty();
}

ClassLayout::ClassLayout(const FileTree& tree, const fs::path& folder, Split split) : training(folder) {
  const FolderScanner scanner{tree, split};
  const Folders folders = scanner.image_folders(folder);
  const Folders trains = scanner.training_folders(folders);
  if (trains.size() > 1)
    throw InputError(folder, " has both ", trains[0].filename(), " and ", trains[1].filename(),
                     "; name one with ", OptionName::data_path, ", or move the other");
  if (trains.size() == 1) {
    training = scanner.unwrapped(trains[0]);
    Folders rest = folders;
    std::erase(rest, trains[0]);
    for (const fs::path& test : scanner.named_with(rest, test_words)) {
      tests.push_back(scanner.unwrapped(test));
      std::erase(rest, test);
    }
    others = rest;
    return;
  }
  if (const Folders loose = scanner.named_with(folders, train_words);
      !loose.empty() && folders.size() <= 4 && !scanner.named_with(folders, test_words).empty())
    throw InputError(
        loose[0],
        " has its images loose; put each in a folder named for its class, or add a CSV file of their labels");
  for (const fs::path& inner : folders) {
    if (!scanner.has_classes_below(inner, most_class_levels)) continue;
    throw InputError(folder, " holds several data sets, or classes with folders of their own, such as ",
                     inner, "; name one set with ", OptionName::data_path,
                     ", or move the classes into a folder named train");
  }
}

}  // namespace mantissa::data
