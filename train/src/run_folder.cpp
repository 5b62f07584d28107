#include "run_folder.h"

#include <fstream>

#include "mantissa/core/file.h"
#include "mantissa/core/messages.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/report.h"

namespace mantissa::train {
namespace {

/// What a run writes about itself, other than its results and its logs.
constexpr std::array record_files{report_file, plan_file, diagnosis_file, profile_file, trace_file};

constexpr const char* previous_checkpoint_file = "checkpoint.previous.safetensors";

enum class Holding : uint8_t {
  no_run,
  early_try,  ///< A run that ended before its first checkpoint, and so left nothing worth keeping.
  results,
};

Holding holding_of(const fs::path& folder) {
  for (const char* name : {checkpoint_file, model_file, summary_file}) {
    if (fs::exists(folder / name)) return Holding::results;
  }
  // Other trainers write a metrics.jsonl too.
  std::string first_line;
  std::getline(std::ifstream(folder / metrics_file), first_line);
  const bool is_ours = fs::exists(folder / metrics_file) && fs::exists(folder / statistics_file) &&
                       (first_line.empty() || first_line.find(R"("skipped_steps":)") != std::string::npos);
  return is_ours ? Holding::early_try : Holding::no_run;
}

bool has_contents(const fs::path& file, const std::string& contents) {
  return InputFile(file).size() == std::ssize(contents) &&
         read_text_file(file, std::ssize(contents)) == contents;
}

}  // namespace

RunFolder::RunFolder(const RunOptions& options) : options_(options), path_(options.folder) {
  if (!writes_) return;
  if (options.earlier_run != EarlierRun::resume) create_folder(path_);
  // The log is the lock, and is made only once the folder is accepted. A live run is named before anything
  // else.
  if (!fs::exists(metrics_path())) check_earlier_run();
  metrics_.emplace(metrics_path());
  check_earlier_run();
}

void RunFolder::check_earlier_run() const {
  const Holding holding = holding_of(path_);
  if (options_.earlier_run == EarlierRun::overwrite || has_checkpoint_to_resume() ||
      holding == Holding::early_try)
    return;
  if (options_.earlier_run == EarlierRun::resume && (holding == Holding::results || !metrics_)) {
    throw InputError("cannot resume: there is no ", checkpoint_path(), "; check the run's ",
                     OptionName::run_folder, ", or start without ", OptionName::resume);
  }
  if (holding == Holding::results) {
    throw InputError(path_, " already holds a run; go on with ", OptionName::resume, ", replace it with ",
                     OptionName::overwrite, ", or choose another ", OptionName::run_folder);
  }
  std::vector<std::string> names = options_.reserved_files;
  names.insert(names.end(), record_files.begin(), record_files.end());
  names.emplace_back(statistics_file);
  if (metrics_ && metrics_->size() > 0) names.emplace_back(metrics_file);
  for (const auto& entry : options_.files) names.push_back(entry.first);
  for (const std::string& name : names) {
    const fs::path file = path_ / name;
    if (fs::exists(file) && !(options_.files.contains(name) && has_contents(file, options_.files.at(name))))
      throw InputError(file, " would be replaced; allow that with ", OptionName::overwrite,
                       ", or choose another ", OptionName::run_folder);
  }
}

bool RunFolder::replaces_results() const {
  return writes_ && options_.earlier_run == EarlierRun::overwrite && holding_of(path_) == Holding::results;
}

bool RunFolder::has_checkpoint_to_resume() const {
  return options_.earlier_run == EarlierRun::resume && fs::exists(checkpoint_path());
}

void RunFolder::begin(int64_t metrics_bytes, int64_t statistics_bytes, bool has_steps_to_take) {
  if (!writes_) return;
  drop_previous_checkpoint();
  if (!has_checkpoint_to_resume()) {
    for (const char* name : {summary_file, model_file, checkpoint_file}) fs::remove(path_ / name);
    for (const char* name : record_files) fs::remove(path_ / name);
    for (const std::string& name : options_.reserved_files) fs::remove(path_ / name);
  }
  // What went wrong after the checkpoint may not happen again.
  const Json diagnosis =
      Json::parse(std::ifstream(path_ / diagnosis_file), nullptr, /*allow_exceptions=*/false);
  if (diagnosis.contains("diverged") && diagnosis["diverged"] == true) fs::remove(path_ / diagnosis_file);
  metrics_->keep_first(metrics_bytes);
  // With no step to take, the last step's statistics would not be made again, and the run's files still
  // describe it.
  statistics_.emplace(path_ / statistics_file);
  if (has_steps_to_take) statistics_->keep_first(statistics_bytes);
  for (const auto& [name, contents] : options_.files) {
    if (has_steps_to_take || !has_checkpoint_to_resume() || !fs::exists(path_ / name))
      write_text_file(path_ / name, contents);
  }
}

bool RunFolder::keep_previous_checkpoint() const {
  std::error_code error;
  fs::create_hard_link(checkpoint_path(), path_ / previous_checkpoint_file, error);
  return !error;
}

void RunFolder::drop_previous_checkpoint() const {
  if (!writes_) return;
  fs::remove(path_ / previous_checkpoint_file);
}

void RunFolder::restore_previous_checkpoint() const {
  fs::rename(path_ / previous_checkpoint_file, checkpoint_path());
}

void RunFolder::mark_unfinished() const { fs::remove(path_ / summary_file); }

void RunFolder::write_report() const {
  if (!writes_) return;
  train::write_report({path_}, path_ / report_file);
}

void RunFolder::sync_logs() const {
  metrics_->sync();
  statistics_->sync();
}

void RunFolder::log(const Progress& progress, const amp::Statistics& statistics) {
  if (!writes_) return;
  statistics_->append(statistics_line(progress.steps, statistics));
}

void RunFolder::write_plan(const amp::Policy& policy, const std::vector<amp::PlannedOp>& plan) const {
  if (!writes_) return;
  const Json json{{"precision", policy.precision()},
                  {"policy", Json::parse(amp::to_json(policy))},
                  {"settings", options_.settings},
                  {"table", amp::plan_table(plan)},
                  {"note", amp::fast_path_note(plan)}};
  write_text_file(path_ / plan_file, to_text(json, -1));
}

void RunFolder::write_profile(const Profiler& profiler) const {
  if (!writes_) return;
  write_text_file(path_ / profile_file, to_text(json_of(profiler.profile()), 2));
  profiler.write_trace(path_ / trace_file);
}

void RunFolder::write_diagnosis(int64_t step, const Diagnosis& diagnosis, const std::string& error) const {
  if (!writes_) return;
  Json json{{"step", step}, {"diverged", !error.empty()}};
  json.update(json_of(diagnosis));
  if (!error.empty()) json["text"] = error;
  write_text_file(path_ / diagnosis_file, to_text(json, 2));
  if (!error.empty()) write_report();
}

void RunFolder::log(const Progress& progress, const Metrics& metrics) {
  if (!writes_) return;
  Json record{{"step", progress.steps}, {"epoch", progress.epoch}};
  for (const auto& [name, value] : metrics) record[name] = value;
  record["skipped_steps"] = progress.skipped_steps;
  metrics_->append(to_text(record, -1));
}

void RunFolder::finish(const Trainer& trainer, const RunSummary& summary) const {
  if (!writes_) return;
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
  write_report();
}

}  // namespace mantissa::train
