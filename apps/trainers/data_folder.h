#pragma once

#include <filesystem>

#include "trainers/flags/train_flags.h"

#include "mantissa/data/download.h"

namespace mantissa::apps {

/// The folder that --data names, or else the default one. With a `name`, it gives the subfolder of that name:
/// always in the default folder, and in that of --data if it is there.
std::filesystem::path data_folder(const TrainFlags& flags, const std::string& name = "");

/// The data set that --download fetches.
struct DefaultDataset {
  const char* trainer;  ///< The program that trains on it by default.
  const char* url;
  void (*download)(const std::filesystem::path&, const std::string& url, const data::DownloadProgress&);
};
DefaultDataset default_dataset(const TrainFlags& flags);

/// Under mpirun the first rank downloads, and the others wait.
void download_if_asked(const TrainFlags& flags, const std::filesystem::path& folder);

}  // namespace mantissa::apps
