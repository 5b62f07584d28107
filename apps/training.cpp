#include "training.h"

#include <fmt/chrono.h>

#include <ctime>

#include "terminal.h"

#include "mantissa/amp/plan.h"
#include "mantissa/core/file.h"
#include "mantissa/core/random.h"
#include "mantissa/data/image_data.h"
#include "mantissa/ops/runtime.h"
#include "mantissa/train/data_parallel.h"
#include "mantissa/train/make_optimizer.h"
#include "mantissa/train/progress_display.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

models::Hyperparameters with_overrides(models::Hyperparameters hyperparameters, const TrainFlags& flags) {
  if (flags.optimizer && *flags.optimizer != hyperparameters.optimizer) {
    if (*flags.optimizer == "muon")
      throw InputError(
          "--optimizer muon needs a recipe with rates for the biases and the head, as airbench has");
    if (hyperparameters.optimizer == "muon" && !flags.lr)
      throw InputError("this model's rate is one for Muon, so --optimizer ", *flags.optimizer, " needs --lr");
    hyperparameters.optimizer = *flags.optimizer;
    hyperparameters.sgd_groups.clear();
    hyperparameters.momentum = 0.9;
    hyperparameters.weight_decay =
        hyperparameters.optimizer == "adamw" ? train::AdamWOptions().weight_decay : 0;
  }
  if (flags.schedule) hyperparameters.schedule = *flags.schedule;
  if (flags.clip_norm) hyperparameters.clip_norm = flags.clip_norm;
  hyperparameters.epochs = flags.epochs.value_or(hyperparameters.epochs);
  hyperparameters.batch_size = flags.batch_size.value_or(hyperparameters.batch_size);
  for (models::SgdGroup& side : hyperparameters.sgd_groups)
    side.lr *= flags.lr.value_or(hyperparameters.lr) / hyperparameters.lr;
  hyperparameters.lr = flags.lr.value_or(hyperparameters.lr);
  hyperparameters.momentum = flags.momentum.value_or(hyperparameters.momentum);
  hyperparameters.weight_decay = flags.weight_decay.value_or(hyperparameters.weight_decay);
  hyperparameters.label_smoothing = flags.label_smoothing.value_or(hyperparameters.label_smoothing);
  hyperparameters.flip = flags.flip.value_or(hyperparameters.flip);
  hyperparameters.crop_padding = flags.crop.value_or(hyperparameters.crop_padding);
  hyperparameters.test_views = flags.test_views.value_or(hyperparameters.test_views && hyperparameters.flip);
  if (!(hyperparameters.label_smoothing >= 0 && hyperparameters.label_smoothing <= 1))
    throw InputError("--label-smoothing must be from 0 to 1, but is ", hyperparameters.label_smoothing);
  return hyperparameters;
}

void download(const TrainFlags& flags, const fs::path& folder) {
  const std::string url = flags.download_url.value_or(usual_data_of(flags).url);
  ProgressBar bar;
  std::string announced;
  usual_data_of(flags).download(folder, url,
                                [&](const std::string& address, int64_t received, int64_t total) {
                                  if (std::exchange(announced, address) != address) {
                                    bar.clear();
                                    print_line("downloading " + printable(address));
                                  }
                                  if (bar.is_due())
                                    bar.draw(static_cast<double>(received) / static_cast<double>(total),
                                             concat(received / 1'000'000, " MB"));
                                });
}

void print_plan(const train::Trainer& trainer, train::Task& task) {
  task.select_batch(0, 0);
  const amp::Autocast autocast = trainer.autocast();
  const std::vector<amp::PlannedOp> plan = amp::trace_plan([&] { task.loss(); });
  print_line("\n" + aligned_table(amp::plan_table(plan)));
  if (const std::string note = amp::fast_path_note(plan); !note.empty()) print_line("\nnote: " + note);
}

}  // namespace

/// Creates it, so that two runs that start in the same second get different ones.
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

fs::path data_folder(const TrainFlags& flags, const std::string& name) {
  if (!flags.data) return name.empty() ? data::default_data_folder() : data::default_data_folder() / name;
  const fs::path given = *flags.data;
  std::error_code ignored;
  return !name.empty() && fs::is_directory(given / name, ignored) ? given / name : given;
}

UsualData usual_data_of(const TrainFlags& flags) {
  if (flags.usual_data() == Program::bart) return {"train_bart", data::multi30k_url, data::download_multi30k};
  if (flags.usual_data() == Program::mnist) return {"train_mnist", data::mnist_url, data::download_mnist};
  return {"train_cifar", data::cifar10_url, data::download_cifar10};
}

void download_if_asked(const TrainFlags& flags, const fs::path& folder) {
  if (!flags.download) return;
  if (ranks().is_first() && !fs::is_regular_file(folder)) download(flags, folder);
  train::wait_for_ranks();
}

Training::Training(const TrainFlags& flags, const models::Hyperparameters& usual, bool gains_from_cpu_bf16)
    : flags_(flags),
      device_(choose_device(flags.precision)),
      policy_(choose_policy(flags.precision, device_, gains_from_cpu_bf16)),
      trainer_options_(choose_trainer_options(flags.precision)),
      hyperparameters_(with_overrides(usual, flags)),
      start_(flags) {
  if (hyperparameters_.clip_norm) trainer_options_.max_grad_norm = *hyperparameters_.clip_norm;
  trainer_options_.retry_overflow = flags.retry_overflow;
  manual_seed(flags.seed);
}

/// The number of epochs may change on resuming, unless the schedule depends on it.
train::Settings Training::settings_of(const Job& job, const train::Trainer& trainer, int64_t warmup) const {
  train::Settings settings{
      {"model", flags_.model},
      {"batch_size", concat(hyperparameters_.batch_size)},
      {"optimizer", concat(hyperparameters_.optimizer)},
      {"lr", concat(hyperparameters_.lr)},
      {"momentum", concat(hyperparameters_.momentum)},
      {"weight_decay", concat(hyperparameters_.weight_decay)},
      {"clip_norm", hyperparameters_.clip_norm ? concat(*hyperparameters_.clip_norm) : "none"},
      {"label_smoothing", concat(hyperparameters_.label_smoothing)},
      {"schedule",
       concat(hyperparameters_.schedule, hyperparameters_.schedule == "constant"
                                             ? ""
                                             : concat(" over ", hyperparameters_.epochs, " epochs"))},
      {"warmup", concat(warmup)},
      {"loss_scale", describe_loss_scaling(trainer.scaler().scaling())},
      {"seed", concat(flags_.seed)},
      {"shuffle", flags_.no_shuffle ? "no" : "yes"}};
  settings.insert(job.settings.begin(), job.settings.end());
  return settings;
}

/// The flags that were given, and the choices that depended on this machine.
std::string Training::flags_to_repeat(const Job& job) const {
  std::vector<ConfigEntry> entries = flags_.entries;
  const auto drop = [&](const std::string& flag) {
    std::erase_if(entries, [&](const ConfigEntry& entry) { return entry.flag == flag; });
  };
  const auto set = [&](const std::string& flag, const std::string& value, ConfigEntry::Kind kind = {}) {
    drop(flag);
    entries.push_back({flag, {value}, kind});
  };
  for (const char* flag : {"out", "resume", "overwrite", "plan", "download", "download-url"}) drop(flag);
  if (!job.data_path.empty()) set("data", fs::absolute(job.data_path));
  set("model", flags_.model);
  set("seed", concat(flags_.seed), ConfigEntry::Kind::bare);
  const PrecisionFlags& precision = flags_.precision;
  if (precision.policy_file) {
    set("policy", amp::to_json(base_policy(precision)));
  } else if (precision.precision == "auto") {
    set("precision", policy_.recipe() != nullptr ? "fp8" : amp::precision_name(policy_.dtype()));
  }
  set("device", concat(device_));
  if (ranks().count == 1) set("threads", concat(num_threads()), ConfigEntry::Kind::bare);
  std::ranges::sort(entries, {}, &ConfigEntry::flag);
  return concat("# To repeat this run: ", flags_.program_name, " --config ", flags_file, "\n",
                to_toml(entries));
}

void Training::print_banner(const Job& job, const train::Trainer& trainer) const {
  int64_t weights = 0;
  for (const Parameter& parameter : job.model.parameters()) weights += parameter.numel();
  print_line(aligned_table({
      {"device", describe_device(flags_.precision, device_)},
      {"precision", describe_precision(trainer, device_)},
      {"data", job.data},
      {"model", fmt::format("{}, {} parameters; {} at {}, batch {}, epochs {}, seed {}", flags_.model,
                            weights, hyperparameters_.optimizer, hyperparameters_.lr,
                            hyperparameters_.batch_size, hyperparameters_.epochs, flags_.seed)},
  }));
  if (hyperparameters_.batch_size < ranks().count)
    print_line(
        "note: a batch has fewer samples than there are ranks, so each rank takes all of it; raise "
        "--batch-size");
  for (const std::string& note : job.notes) print_line("note: " + printable(note));
}

std::vector<fs::path> Training::inputs(const Job& job) const {
  std::vector<fs::path> files = job.data_files;
  for (const std::vector<fs::path>& more : {flags_.input_files(), start_.inputs()})
    files.insert(files.end(), more.begin(), more.end());
  return files;
}

void Training::with_trainer(const Job& job, const Use& use) const {
  job.model.set_device(device_);
  const train::RunLength length{job.task.batches_per_epoch(), job.training_samples, flags_.warmup};
  const auto optimizer = train::make_optimizer(hyperparameters_, job.model, length);
  train::Trainer trainer(job.model, *optimizer, policy_, trainer_options_);
  train::RunOptions options{
      .folder = flags_.out.value_or(""),
      .epochs = hyperparameters_.epochs,
      .max_steps = flags_.max_steps,
      .checkpoint_every = flags_.checkpoint_every,
      .log_every = flags_.log_every,
      .stats_every = flags_.stats_every,
      .profile = flags_.profile,
      .earlier_run = earlier_run(flags_),
      .settings = settings_of(job, trainer, train::warmup_steps(hyperparameters_, length)),
      .files = job.files,
      .results = job.results,
      .reserved_files = job.reserved_files,
      .inputs = inputs(job)};
  options.files[flags_file] = flags_to_repeat(job);
  use(trainer, options);
}

void Training::run(const Job& job) const {
  with_trainer(job, [&](train::Trainer& trainer, train::RunOptions& options) {
    print_banner(job, trainer);
    if (flags_.plan) return print_plan(trainer, job.task);
    if (!flags_.out)
      options.folder = train::broadcast(ranks().is_first() ? new_run_folder(flags_.model) : "");
    train::ProgressDisplay display(
        options, {job.samples, [&](const train::Metrics& metrics) { job.finish(options.folder, metrics); }});
    try {
      train::run(trainer, job.task, options, &display);
    } catch (const train::Interrupted& error) {
      throw train::Interrupted(error.what(), resume_advice(flags_.program_name, options.folder));
    }
  });
}

train::RunSummary Training::run_quietly(const Job& job, train::RunListener& listener) const {
  train::RunSummary summary;
  with_trainer(job, [&](train::Trainer& trainer, train::RunOptions& options) {
    options.results = nullptr;
    summary = train::run(trainer, job.task, options, &listener);
  });
  return summary;
}

}  // namespace mantissa::apps
