#include "images/layouts/image_index.h"

#include "unicode.h"

namespace mantissa::data {

Subset subset_of(std::string_view name) {
  if (has_word(name, train_words)) return Subset::training;
  if (has_word(name, Words(test_words).first(2))) return Subset::test;
  return has_word(name, test_words) ? Subset::validation : Subset::unknown;
}

ImageIndex::ImageIndex(const FileTree& tree, const fs::path& folder) {
  std::map<fs::path, Subset> subsets_of_folders;
  for (const fs::path& file : tree.files_below(folder)) {
    if (!is_image(file)) continue;
    const std::string inside = normalized(concat("/", file.lexically_relative(folder)));
    for (size_t slash = 0; slash != std::string::npos; slash = inside.find('/', slash + 1)) {
      for (const size_t end : {inside.size(), inside.rfind('.')})
        images_by_name_[inside.substr(slash + 1, end - slash - 1)].push_back(paths_.size());
    }
    const auto [own, is_new] =
        subsets_of_folders.try_emplace(fs::path(inside).parent_path(), Subset::unknown);
    for (const fs::path& name : is_new ? own->first : fs::path()) {
      folder_names_.insert(name);
      if (own->second == Subset::unknown) own->second = subset_of(name.native());
    }
    paths_.push_back(file);
    all_subsets_.insert(subsets_.emplace_back(own->second));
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

std::vector<size_t> ImageIndex::find(const std::string& name, Subset table) const {
  const std::span<const size_t> all = find(name);
  std::vector<size_t> found(all.begin(), all.end());
  if (table != Subset::unknown && all_subsets_.contains(table) &&
      name.find_first_of("/\\") == std::string::npos)
    std::erase_if(found,
                  [&](size_t image) { return subset(image) != table && subset(image) != Subset::unknown; });
  const auto is_other = [&](size_t image) {
    return subset(image) != (table == Subset::unknown ? Subset::training : table);
  };
  if (!std::ranges::all_of(found, is_other)) std::erase_if(found, is_other);
  return found;
}

}  // namespace mantissa::data
