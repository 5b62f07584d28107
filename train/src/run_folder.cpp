#include "run_folder.h"

#include <nlohmann/json.hpp>

#include <fstream>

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

RunFolder::RunFolder(const RunOptions& options) : options_(options), path_(options.folder) {
  if (options.earlier_run != EarlierRun::resume) create_folder(path_);
  // The log is the lock. It is made only once the folder is accepted, which is then checked again under it.
  const bool has_begun = fs::exists(metrics_path());
  if (!has_begun) check_earlier_run(has_begun);
  metrics_.emplace(metrics_path());
  check_earlier_run(has_begun);
}

void RunFolder::check_earlier_run(bool has_begun) const {
  const bool has_results = holds_results(path_, checkpoint_path());
  if (options_.earlier_run == EarlierRun::resume && !fs::exists(checkpoint_path()) &&
      (has_results || !has_begun)) {
    throw InputError("cannot resume: there is no ", checkpoint_path(),
                     "; name the run's folder with --out, or start without --resume");
  }
  if (options_.earlier_run != EarlierRun::refuse) return;
  if (has_results) {
    throw InputError(
        path_,
        " already holds a run; go on with --resume, replace it with --overwrite, or choose another --out");
  }
  // An earlier try, which left nothing worth keeping, wrote its own.
  if (has_begun) return;
  std::vector<std::string> names = options_.reserved_files;
  names.emplace_back(report_name);
  for (const auto& entry : options_.files) names.push_back(entry.first);
  for (const std::string& name : names) {
    const fs::path file = path_ / name;
    if (fs::exists(file) && !(options_.files.contains(name) && has_contents(file, options_.files.at(name))))
      throw InputError(file, " would be replaced; allow that with --overwrite, or choose another --out");
  }
}

bool RunFolder::has_checkpoint_to_resume() const {
  return options_.earlier_run == EarlierRun::resume && fs::exists(checkpoint_path());
}

void RunFolder::begin(int64_t bytes) {
  if (!has_checkpoint_to_resume()) {
    for (const char* name : {summary_name, report_name, weights_name, checkpoint_file})
      fs::remove(path_ / name);
    for (const std::string& name : options_.reserved_files) fs::remove(path_ / name);
  }
  for (const auto& [name, contents] : options_.files) write_text_file(path_ / name, contents);
  metrics_->keep_first(bytes);
}

void RunFolder::log(const Progress& progress, const Metrics& metrics) {
  Json record{{"step", progress.steps}, {"epoch", progress.epoch}};
  for (const auto& [name, value] : metrics) record[name] = value;
  record["skipped_steps"] = progress.skipped_steps;
  metrics_->append(to_text(record, -1));
}

void RunFolder::finish(const Trainer& trainer, const RunSummary& summary) const {
  nn::save_weights(trainer.model(), path_ / weights_name);
  write_text_file(path_ / report_name,
                  render_report(summary, options_.settings, trainer.policy(), read_curves(metrics_path())));

  Json json = summary.metrics;
  json["steps"] = summary.progress.steps;
  json["skipped_steps"] = summary.progress.skipped_steps;
  json["seconds"] = summary.progress.seconds;
  json["samples"] = summary.progress.samples;
  json["loss_scale"] = summary.progress.loss_scale;
  if (const amp::RoundingState* rounding = trainer.rounding_state())
    json["saturated_values"] = rounding->saturations();
  json["policy"] = Json::parse(amp::to_json(trainer.policy()));
  json["settings"] = options_.settings;
  write_text_file(path_ / summary_name, to_text(json, 2));
}

}  // namespace mantissa::train
