#include "images/layouts/image_index.h"

#include "unicode.h"

namespace mantissa::data {

Purpose purpose_of(std::string_view name) {
  if (has_word(name, train_words)) return Purpose::training;
  if (has_word(name, Words(test_words).first(2))) return Purpose::test;
  return has_word(name, test_words) ? Purpose::validation : Purpose::unknown;
}

ImageIndex::ImageIndex(const FileTree& tree, const fs::path& folder) {
  std::map<fs::path, Purpose> purposes_of_folders;
  for (const fs::path& file : tree.files_below(folder)) {
    if (!is_image(file)) continue;
    const std::string inside = normalized(concat("/", file.lexically_relative(folder)));
    for (size_t slash = 0; slash != std::string::npos; slash = inside.find('/', slash + 1)) {
      for (const size_t end : {inside.size(), inside.rfind('.')})
        images_by_name_[inside.substr(slash + 1, end - slash - 1)].push_back(paths_.size());
    }
    const auto [own, is_new] =
        purposes_of_folders.try_emplace(fs::path(inside).parent_path(), Purpose::unknown);
    for (const fs::path& name : is_new ? own->first : fs::path()) {
      folder_names_.insert(name);
      if (own->second == Purpose::unknown) own->second = purpose_of(name.native());
    }
    paths_.push_back(file);
    all_purposes_.insert(purposes_.emplace_back(own->second));
  }
}

std::span<const size_t> ImageIndex::find(std::string name) const {
  std::ranges::replace(name, '\\', '/');
  // A table often has the paths of the machine that it was made on. But a missing
  // train/1.png is not test/1.png.
  for (name = normalized(name); !images_by_name_.contains(name); name.erase(0, name.find('/') + 1)) {
    const size_t slash = name.find('/');
    if (slash == std::string::npos ||
        (slash == name.rfind('/') && folder_names_.contains(name.substr(0, slash))))
      return {};
  }
  return images_by_name_.at(name);
}

std::vector<size_t> ImageIndex::find(const std::string& name, Purpose table) const {
  const std::span<const size_t> all = find(name);
  std::vector<size_t> found(all.begin(), all.end());
  if (table != Purpose::unknown && all_purposes_.contains(table) &&
      name.find_first_of("/\\") == std::string::npos)
    std::erase_if(
        found, [&](size_t image) { return purpose(image) != table && purpose(image) != Purpose::unknown; });
  const auto is_other = [&](size_t image) {
    return purpose(image) != (table == Purpose::unknown ? Purpose::training : table);
  };
  if (!std::ranges::all_of(found, is_other)) std::erase_if(found, is_other);
  return found;
}

}  // namespace mantissa::data
