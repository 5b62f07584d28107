#include "run/folder/run_folder.h"

#include "mantissa/core/file.h"
#include "mantissa/core/messages.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/report.h"

namespace mantissa::train {
namespace {

enum class FolderContents : uint8_t {
  no_run,
  run_without_checkpoint,  ///< A run that ended before its first checkpoint, and so left nothing worth
                           ///< keeping.
  results,
};

FolderContents contents_of(const WrittenFiles& files) {
  for (const char* name : {checkpoint_file, summary_file, model_file}) {
    if (files.is_ours(name)) return FolderContents::results;
  }
  return files.is_ours(metrics_file) && files.is_ours(statistics_file)
             ? FolderContents::run_without_checkpoint
             : FolderContents::no_run;
}

std::unique_ptr<GrowingFile> open_log(const fs::path& path) {
  return std::make_unique<GrowingFile>(path, OptionName::run_folder);
}

Json best_weights_json(const Progress& progress) {
  return {{"best_epoch", progress.best_epoch}, {"best_step", progress.best_step}};
}

}  // namespace

RunFolder::RunFolder(const RunOptions& options) : options_(options) {
  if (!writes_) return;
  if (options.earlier_run != EarlierRun::resume) create_folder(options.folder);
  // The log doubles as the lock, and is created only once the folder is accepted. An existing one is locked
  // first, so that a run in progress is the first error reported.
  const fs::path log = options.folder / metrics_file;
  if (fs::is_regular_file(log)) metrics_ = open_log(log);
  files_ = std::make_unique<WrittenFiles>(options.folder, options.inputs);
  check_earlier_run();
  check_files_are_writable();
  if (!metrics_) metrics_ = open_log(log);
}

RunFolder::~RunFolder() {
  try {
    if (earlier_files_ && !files_->is_ours(diagnosis_file) && !files_->is_ours(checkpoint_file))
      files_->remove_folder();
  } catch (const std::exception&) {
    // The next run removes it.
  }
}

void RunFolder::check_earlier_run() const {
  if (options_.earlier_run == EarlierRun::overwrite || has_checkpoint_to_resume()) return;
  const FolderContents found = contents_of(*files_);
  if (options_.earlier_run == EarlierRun::resume && (found == FolderContents::results || !metrics_)) {
    throw InputError("cannot resume: there is no ", checkpoint_path(), "; check the run's ",
                     OptionName::run_folder, ", or start without ", OptionName::resume);
  }
  if (found == FolderContents::results) {
    throw InputError(path(), " already holds a run; go on with ", OptionName::resume, ", replace it with ",
                     OptionName::overwrite, ", or choose another ", OptionName::run_folder);
  }
}

/// So that a file that is in the way stops the run before its first step, and not after its last.
void RunFolder::check_files_are_writable() const {
  std::vector<std::string> names{model_file,      summary_file, metrics_file,
                                 statistics_file, plan_file,    diagnosis_file,
                                 report_file,     event_file,   previous_checkpoint_file};
  if (options_.profile) names.insert(names.end(), {profile_file, trace_file});
  for (const std::string& name : options_.reserved_files) {
    if (!options_.files.contains(name)) names.push_back(name);
  }
  if (!has_checkpoint_to_resume()) {
    names.emplace_back(checkpoint_file);
    for (const auto& [name, contents] : options_.files) {
      if (!has_contents(path() / name, contents)) names.push_back(name);
    }
  }
  if (files_->is_ours(comparison_file))
    throw InputError(path(), " is the folder of a comparison; choose another ", OptionName::run_folder);
  if (options_.earlier_run == EarlierRun::overwrite && files_->is_ours(summary_file)) {
    for (const char* name : {model_file, checkpoint_file})
      subfolder(replaced_run_folder).require_writable(name);
  }
  const bool may_replace = options_.earlier_run != EarlierRun::refuse ||
                           contents_of(*files_) == FolderContents::run_without_checkpoint;
  for (const std::string& name : names) {
    files_->require_writable(name);
    if (!may_replace && is_taken(path() / name) && !has_contents(path() / name, ""))
      throw InputError(path() / name, " would be replaced; allow that with ", OptionName::overwrite,
                       ", or choose another ", OptionName::run_folder);
  }
}

bool RunFolder::has_checkpoint_to_resume() const {
  return options_.earlier_run == EarlierRun::resume && fs::exists(options_.folder / checkpoint_file);
}

void RunFolder::begin(int64_t metrics_bytes, int64_t statistics_bytes, bool has_steps_to_take) {
  if (!writes_) return;
  const bool resumes = has_checkpoint_to_resume();
  if (resumes) {
    drop_previous_checkpoint();
    // A divergence after the checkpoint may not happen again, so its diagnosis is removed.
    if (read_start(path() / diagnosis_file, 100).find(R"("diverged": true)") != std::string::npos)
      files_->remove(diagnosis_file);
    if (is_taken(path() / new_run_folder))
      print_note(
          "a run that was to replace this one ended before its first checkpoint, so this goes on with the "
          "earlier one");
  } else if (contents_of(*files_) == FolderContents::results) {
    subfolder(new_run_folder).remove_folder();
    create_folder(options_.folder / new_run_folder);
    earlier_files_ = std::exchange(files_, std::make_unique<WrittenFiles>(subfolder(new_run_folder)));
    earlier_lock_ = std::exchange(metrics_, open_log(path() / metrics_file));
  } else {
    files_->remove_all({metrics_file, statistics_file});
  }
  metrics_->keep_first(metrics_bytes);
  events_.emplace(path());
  // With no step to take, the last step's statistics would not be made again, and the run's files still
  // describe it.
  statistics_ = open_log(path() / statistics_file);
  if (has_steps_to_take) statistics_->keep_first(statistics_bytes);
  for (const auto& [name, contents] : options_.files) {
    // The checkpoint has all that a resumed run needs, so it leaves the user's own edits alone.
    if (!resumes || !is_taken(path() / name) ||
        (has_steps_to_take && files_->is_ours(name) && !files_->is_input(name)))
      files_->write(name, contents);
  }
}

void RunFolder::after_checkpoint() {
  files_->remove(summary_file);
  if (!earlier_files_) return;
  // After several unfinished overwrites in a row, the run to keep is the original one.
  WrittenFiles replaced = subfolder(replaced_run_folder);
  if (earlier_files_->is_ours(summary_file) || contents_of(replaced) != FolderContents::results) {
    replaced.remove_all();
    earlier_files_->move_all_to(replaced);
  }
  earlier_files_->remove_all();
  files_->move_all_to(*earlier_files_);
  files_->remove_folder();
  files_ = std::move(earlier_files_);
  earlier_lock_.reset();
}

std::string RunFolder::describe_replaced_run() const {
  const fs::path place = earlier_files_ ? options_.folder : options_.folder / replaced_run_folder;
  return is_taken(place) ? concat("the earlier run is kept in ", place) : "";
}

bool RunFolder::keep_previous_checkpoint() const {
  std::error_code error;
  fs::create_hard_link(checkpoint_path(), path() / previous_checkpoint_file, error);
  return !error;
}

void RunFolder::drop_previous_checkpoint() const {
  if (writes_) files_->remove(previous_checkpoint_file);
}

void RunFolder::restore_previous_checkpoint() const {
  fs::rename(path() / previous_checkpoint_file, checkpoint_path());
}

void RunFolder::write_report() const {
  if (writes_)
    files_->write_with(report_file, [&](const fs::path& page) { train::write_report({path()}, page); });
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
  files_->write(plan_file, to_text(json, -1));
}

void RunFolder::write_profile(const Profiler& profiler) const {
  if (!writes_) return;
  files_->write(profile_file, to_text(json_of(profiler.profile()), 2));
  files_->write_with(trace_file, [&](const fs::path& file) { profiler.write_trace(file); });
}

void RunFolder::write_diagnosis(int64_t step, const Diagnosis& diagnosis, const std::string& error) const {
  if (!writes_) return;
  Json json{{"step", step}, {"diverged", !error.empty()}};
  json.update(json_of(diagnosis));
  if (!error.empty()) json["text"] = error;
  files_->write(diagnosis_file, to_text(json, 2));
  if (!error.empty()) write_report();
}

void RunFolder::log(const Progress& progress, const Metrics& metrics, bool is_of_best_weights) {
  if (!writes_) return;
  Json record{{"step", progress.steps}, {"epoch", progress.epoch}};
  for (const auto& [name, value] : metrics) record[name] = value;
  record["skipped_steps"] = progress.skipped_steps;
  if (is_of_best_weights) record.update(best_weights_json(progress));
  metrics_->append(to_text(record, -1));
  events_->append(record);
}

void RunFolder::finish(Trainer& trainer, const RunSummary& summary, const std::string& monitor) const {
  if (!writes_) return;
  Json json = summary.metrics;
  if (summary.progress.best_step > 0) json.update(best_weights_json(summary.progress));
  if (!monitor.empty()) json.update({{"monitor", monitor}, {"stopped_early", summary.stopped_early}});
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
  // Making the results may take long or be stopped, so nothing is replaced before. The summary comes last,
  // and marks the run as finished.
  Files results;
  if (options_.results) {
    const amp::Autocast autocast = trainer.autocast();
    const nn::EvalMode evaluating(trainer.model());
    results = options_.results();
  }
  using WeightFiles = std::map<std::string, TensorMap>;
  const WeightFiles weights =
      options_.weights ? options_.weights() : WeightFiles{{model_file, trainer.model().state_dict()}};
  for (const auto& entry : weights)
    files_->write_with(entry.first,
                       [&](const fs::path& file) { nn::save_weights(trainer.model(), entry.second, file); });
  for (const auto& [name, contents] : results) files_->write(name, contents);
  files_->write(summary_file, to_text(json, 2));
  write_report();
  for (const char* name : {replaced_run_folder, new_run_folder}) subfolder(name).remove_folder();
}

}  // namespace mantissa::train
