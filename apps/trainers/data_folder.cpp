#include "trainers/data_folder.h"

#include "common/terminal.h"

#include "mantissa/core/ranks.h"
#include "mantissa/data/image_data.h"
#include "mantissa/train/data_parallel.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

void download(const TrainFlags& flags, const fs::path& folder) {
  ProgressBar bar;
  std::string announced;
  const auto show_progress = [&](const std::string& url, int64_t received, int64_t total) {
    if (std::exchange(announced, url) != url) {
      bar.clear();
      print_line("downloading " + printable(url));
    }
    if (bar.is_due())
      bar.draw(static_cast<double>(received) / static_cast<double>(total),
               concat(received / 1'000'000, " MB"));
  };
  const DefaultDataset dataset = default_dataset(flags);
  dataset.download(folder, flags.download_url.value_or(dataset.url), show_progress);
}

}  // namespace

fs::path data_folder(const TrainFlags& flags, const std::string& name) {
  if (!flags.data) return name.empty() ? data::default_data_folder() : data::default_data_folder() / name;
  const fs::path given = *flags.data;
  std::error_code ignored;
  return !name.empty() && fs::is_directory(given / name, ignored) ? given / name : given;
}

DefaultDataset default_dataset(const TrainFlags& flags) {
  if (flags.default_trainer() == Program::bart)
    return {"train_bart", data::multi30k_url, data::download_multi30k};
  if (flags.default_trainer() == Program::gpt)
    return {"train_gpt", data::tiny_shakespeare_url, data::download_tiny_shakespeare};
  if (flags.default_trainer() == Program::mnist)
    return {"train_mnist", data::mnist_url, data::download_mnist};
  return {"train_cifar", data::cifar10_url, data::download_cifar10};
}

void download_if_asked(const TrainFlags& flags, const fs::path& folder) {
  if (!flags.download) return;
  if (ranks().is_first() && !fs::is_regular_file(folder)) download(flags, folder);
  train::wait_for_ranks();
}

}  // namespace mantissa::apps
