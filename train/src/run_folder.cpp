#include "run_folder.h"

#include <nlohmann/json.hpp>

#include "report.h"

#include "mantissa/core/file.h"
#include "mantissa/nn/state.h"

namespace mantissa::train {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* weights_name = "model.safetensors";
constexpr const char* summary_name = "summary.json";
constexpr const char* report_name = "report.html";

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// A run that stopped before its first checkpoint has left nothing worth keeping.
bool holds_results(const fs::path& folder, const fs::path& checkpoint) {
  return fs::exists(checkpoint) || fs::exists(folder / weights_name) || fs::exists(folder / summary_name);
}

bool has_contents(const fs::path& file, const std::string& contents) {
  return InputFile(file).size() == std::ssize(contents) &&
         read_text_file(file, std::ssize(contents)) == contents;
}

Curves read_curves(const fs::path& path) {
  Curves curves;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.contains("step") || !record["step"].is_number()) continue;
    for (const auto& [name, value] : record.items()) {
      if (value.is_number()) curves[name].push_back({record["step"].get<double>(), value.get<double>()});
    }
  }
  return curves;
}

}  // namespace

RunFolder::RunFolder(const RunOptions& options)
    : path_(options.folder),
      settings_(options.settings),
      files_(options.files),
      reserved_files_(options.reserved_files),
      overwrites_(options.earlier_run == EarlierRun::overwrite) {
  if (options.earlier_run == EarlierRun::resume && !fs::exists(checkpoint_path())) {
    throw InputError("cannot resume: there is no ", checkpoint_path(),
                     "; name the run's folder with --out, or start without --resume");
  }
  create_folder(path_);
  if (options.earlier_run == EarlierRun::refuse && holds_results(path_, checkpoint_path())) {
    throw InputError(
        path_,
        " already holds a run; go on with --resume, replace it with --overwrite, or choose another --out");
  }
  if (options.earlier_run != EarlierRun::refuse) return;
  std::vector<std::string> names = reserved_files_;
  for (const auto& entry : files_) names.push_back(entry.first);
  for (const std::string& name : names) {
    const fs::path file = path_ / name;
    if (fs::exists(file) && !(files_.contains(name) && has_contents(file, files_.at(name))))
      throw InputError(file, " would be replaced; allow that with --overwrite, or choose another --out");
  }
}

void RunFolder::begin(int64_t bytes) {
  metrics_.open(metrics_path(), std::ios::app);
  if (!metrics_) throw InputError("cannot write ", metrics_path(), "; choose another --out");
  logged_bytes_ = std::clamp<int64_t>(bytes, 0, static_cast<int64_t>(fs::file_size(metrics_path())));
  fs::resize_file(metrics_path(), logged_bytes_);
  if (overwrites_) {
    fs::remove(checkpoint_path());
    for (const char* name : {weights_name, summary_name, report_name}) fs::remove(path_ / name);
    for (const std::string& name : reserved_files_) fs::remove(path_ / name);
  }
  for (const auto& [name, contents] : files_) write_text_file(path_ / name, contents);
}

void RunFolder::log(const Progress& progress, const Metrics& metrics) {
  Json record{{"step", progress.steps}, {"epoch", progress.epoch}};
  for (const auto& [name, value] : metrics) record[name] = value;
  record["skipped_steps"] = progress.skipped_steps;
  const std::string line = to_text(record, -1);
  if (!(metrics_ << line << std::flush)) throw Error("cannot write ", metrics_path(), "; is the disk full?");
  logged_bytes_ += std::ssize(line);
}

void RunFolder::finish(const Trainer& trainer, const RunSummary& summary) const {
  nn::save_weights(trainer.model(), path_ / weights_name);
  write_text_file(path_ / report_name,
                  render_report(summary, settings_, trainer.policy(), read_curves(metrics_path())));

  Json json = summary.metrics;
  json["steps"] = summary.progress.steps;
  json["skipped_steps"] = summary.progress.skipped_steps;
  json["seconds"] = summary.progress.seconds;
  json["samples"] = summary.progress.samples;
  json["loss_scale"] = summary.progress.loss_scale;
  if (const amp::RoundingState* rounding = trainer.rounding_state())
    json["saturated_values"] = rounding->saturations();
  json["policy"] = Json::parse(amp::to_json(trainer.policy()));
  json["settings"] = settings_;
  write_text_file(path_ / summary_name, to_text(json, 2));
}

}  // namespace mantissa::train
