#include "run_folder.h"

#include <fstream>

#include "mantissa/core/file.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/report.h"

namespace mantissa::train {
namespace {

/// What a run writes about itself, other than its results.
constexpr std::array record_files{report_file,    statistics_file, plan_file,
                                  diagnosis_file, profile_file,    trace_file};

/// A run that stopped before its first checkpoint has left nothing worth keeping.
bool holds_results(const fs::path& folder, const fs::path& checkpoint) {
  return fs::exists(checkpoint) || fs::exists(folder / model_file) || fs::exists(folder / summary_file);
}

bool has_contents(const fs::path& file, const std::string& contents) {
  return InputFile(file).size() == std::ssize(contents) &&
         read_text_file(file, std::ssize(contents)) == contents;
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
  names.insert(names.end(), record_files.begin(), record_files.end());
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

void RunFolder::begin(int64_t metrics_bytes, int64_t statistics_bytes) {
  if (!has_checkpoint_to_resume()) {
    for (const char* name : {summary_file, model_file, checkpoint_file}) fs::remove(path_ / name);
    for (const char* name : record_files) fs::remove(path_ / name);
    for (const std::string& name : options_.reserved_files) fs::remove(path_ / name);
  }
  // What went wrong after the checkpoint may not happen again.
  const Json diagnosis =
      Json::parse(std::ifstream(path_ / diagnosis_file), nullptr, /*allow_exceptions=*/false);
  if (diagnosis.contains("diverged") && diagnosis["diverged"] == true) fs::remove(path_ / diagnosis_file);
  for (const auto& [name, contents] : options_.files) write_text_file(path_ / name, contents);
  metrics_->keep_first(metrics_bytes);
  statistics_.emplace(path_ / statistics_file).keep_first(statistics_bytes);
}

void RunFolder::sync_logs() const {
  metrics_->sync();
  statistics_->sync();
}

void RunFolder::log(const Progress& progress, const amp::Statistics& statistics) {
  statistics_->append(statistics_line(progress.steps, statistics));
}

void RunFolder::write_plan(const amp::Policy& policy, const std::vector<amp::PlannedOp>& plan) const {
  const Json json{{"precision", policy.precision()},
                  {"policy", Json::parse(amp::to_json(policy))},
                  {"settings", options_.settings},
                  {"table", amp::plan_table(plan)},
                  {"note", amp::fast_path_note(plan)}};
  write_text_file(path_ / plan_file, to_text(json, -1));
}

void RunFolder::write_profile(const Profiler& profiler) const {
  write_text_file(path_ / profile_file, to_text(json_of(profiler.profile()), 2));
  profiler.write_trace(path_ / trace_file);
}

void RunFolder::write_diagnosis(int64_t step, const Diagnosis& diagnosis, const std::string& error) const {
  Json json{{"step", step}, {"diverged", !error.empty()}};
  json.update(json_of(diagnosis));
  if (!error.empty()) json["text"] = error;
  write_text_file(path_ / diagnosis_file, to_text(json, 2));
  if (!error.empty()) write_report({path_}, path_ / report_file);
}

void RunFolder::log(const Progress& progress, const Metrics& metrics) {
  Json record{{"step", progress.steps}, {"epoch", progress.epoch}};
  for (const auto& [name, value] : metrics) record[name] = value;
  record["skipped_steps"] = progress.skipped_steps;
  metrics_->append(to_text(record, -1));
}

void RunFolder::finish(const Trainer& trainer, const RunSummary& summary) const {
  nn::save_weights(trainer.model(), path_ / model_file);
  Json json = summary.metrics;
  json["steps"] = summary.progress.steps;
  json["skipped_steps"] = summary.progress.skipped_steps;
  json["retried_steps"] = trainer.scaler().retried_steps();
  json["seconds"] = summary.progress.seconds;
  json["samples"] = summary.progress.samples;
  json["loss_scale"] = summary.progress.loss_scale;
  if (const amp::RoundingState* rounding = trainer.rounding_state())
    json["saturated_values"] = rounding->saturations();
  json["policy"] = Json::parse(amp::to_json(trainer.policy()));
  json["settings"] = options_.settings;
  write_text_file(path_ / summary_file, to_text(json, 2));
  write_report({path_}, path_ / report_file);
}

}  // namespace mantissa::train
