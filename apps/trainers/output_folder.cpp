#include "trainers/output_folder.h"

#include <fmt/chrono.h>

#include <ctime>

#include "common/terminal.h"

#include "mantissa/core/file.h"
#include "mantissa/core/ranks.h"

namespace mantissa::apps {

namespace fs = std::filesystem;

fs::path new_run_folder(std::string_view name) {
  create_folder("runs");
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string stem = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", name, local);
  fs::path folder = stem;
  for (int attempt = 2; !fs::create_directory(folder); ++attempt) folder = concat(stem, "-", attempt);
  return folder;
}

train::EarlierRun earlier_run(const TrainFlags& flags) {
  if (flags.resume) return train::EarlierRun::resume;
  return flags.overwrite ? train::EarlierRun::overwrite : train::EarlierRun::refuse;
}

std::string resume_advice(const std::string& program, const fs::path& folder) {
  return concat("; go on with: ", ranks().count > 1 ? concat("mpirun -n ", ranks().count, " ") : "", program,
                " --out ", shell_word(folder), " --resume");
}

}  // namespace mantissa::apps
