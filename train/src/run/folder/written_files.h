#pragma once

#include <functional>
#include <set>

#include "run/run_files.h"

namespace mantissa::train {

/// The files in a folder that mantissa wrote. It knows its own formats by their contents, and keeps the
/// checksums of any others in a hidden file. All that replaces, moves or deletes a run's files goes through
/// here, and none of it touches another file or an input.
class WrittenFiles {
 public:
  explicit WrittenFiles(fs::path folder, std::vector<fs::path> inputs = {});

  const fs::path& folder() const { return folder_; }
  bool is_ours(const std::string& name) const;
  bool is_input(const std::string& name) const;
  /// Throws an InputError unless a file of this name may be written.
  void require_writable(const std::string& name) const;

  /// A file that already has these contents is not touched, and not recorded as ours.
  void write(const std::string& name, const std::string& contents);
  /// For a large file, or one that something else writes.
  void write_with(const std::string& name, const std::function<void(const fs::path&)>& writer);
  void remove(const std::string& name) const;

  void remove_all(const std::set<std::string>& kept = {}) const;
  /// The same, and then removes the folder if it is empty.
  void remove_folder() const;
  /// An input is copied instead.
  void move_all_to(WrittenFiles& other);

 private:
  std::vector<std::string> names() const;
  void adopt_unlisted_run();
  void record(const std::string& name, const std::string& checksum);

  fs::path folder_;
  std::vector<fs::path> inputs_;
  /// The last two checksums of each file, as the process may be killed between recording a file and writing
  /// it.
  std::map<std::string, std::vector<std::string>> checksums_;
};

}  // namespace mantissa::train
