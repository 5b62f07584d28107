#pragma once

#include <filesystem>
#include <optional>

#include "mantissa/train/checkpoint.h"
#include "mantissa/train/checkpointed.h"
#include "mantissa/train/interruption.h"
#include "mantissa/train/profile.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

// Files in a run's folder.
inline constexpr const char* checkpoint_file = "checkpoint.safetensors";
inline constexpr const char* model_file = "model.safetensors";
inline constexpr const char* summary_file = "summary.json";
inline constexpr const char* metrics_file = "metrics.jsonl";

/// What to do about a run that is already in the folder.
enum class EarlierRun : uint8_t { refuse, resume, overwrite };

/// Whether the best value of a metric is its least or its greatest.
enum class Mode : uint8_t { min, max };

/// On a GPU, the epoch, the skipped steps, the loss and the scale are as of the last line of metrics.
struct Progress {
  int64_t steps = 0;  ///< Skipped or not.
  int64_t total_steps = 0;
  int64_t epoch = 0;  ///< That of the last step, counted from 1.
  int64_t samples = 0;
  int64_t skipped_steps = 0;
  double loss = 0;  ///< The mean over the unskipped steps since the last line of metrics, or NaN.
  double loss_scale = 1;
  double seconds = 0;  ///< It includes the time before a resume.
  /// The epoch and the step after which the best weights so far were kept, or 0 if none are.
  int64_t best_epoch = 0, best_step = 0;
};

struct RunOptions {
  std::filesystem::path folder;
  int64_t epochs = 1;                ///< With 0, the run only evaluates and saves.
  std::optional<int64_t> max_steps;  ///< Stops once this many steps have been taken in all.
  int64_t checkpoint_every = 0;      ///< In steps. There is always one after each epoch and at the end.
  int64_t log_every = 100;           ///< Steps between lines of metrics.jsonl.
  /// Steps between lines of statistics.jsonl. With 0 only the last step is measured, without its fp32
  /// reference.
  int64_t stats_every = 0;
  bool profile = false;  ///< Times the first steps, for profile.json and trace.json.
  EarlierRun earlier_run = EarlierRun::refuse;
  Settings settings;  ///< Shown in the summary and the report, and required to match on resuming.
  /// More files for the folder and the checkpoint, such as those that say how to build the model again.
  Files files;
  /// Gives more files once the last evaluation is done, such as translations. It runs on the first rank, in
  /// eval() and under the policy.
  std::function<Files()> results;
  /// Gives the finished run's weights by file, in place of the model's state_dict() in model.safetensors.
  std::function<std::map<std::string, TensorMap>()> weights;
  bool saves_checkpoints = true;  ///< Without them the run cannot be resumed.
  /// The names of the results, and any others that a user's file must not have in this folder.
  std::vector<std::string> reserved_files;
  /// The files that the run was made from. None is ever replaced or deleted.
  std::vector<std::filesystem::path> inputs;
  bool stops_on_signals = true;  ///< Runs under an InterruptionGuard.
  bool quiet = false;            ///< Leaves out the ProgressDisplay.

  /// The validation metric that says which epoch is best. By default "val_accuracy" if there is one, and
  /// otherwise "val_loss".
  std::string monitor;
  /// Needed unless the metric's name ends in "accuracy", "loss", "error" or "perplexity".
  std::optional<Mode> mode;
  /// With a validation set, the run ends by giving the model, and `state`, their values of the best epoch.
  /// Those are what it tests and saves as model.safetensors. The checkpoint has both the best and the last.
  bool keep_best = true;
  /// Stops early after this many epochs in a row that do not improve the metric by more than `min_delta`.
  std::optional<int64_t> patience;
  double min_delta = 0;

  /// Your own tensors for the checkpoint, as in {{"average", average}, {"plateau", plateau}}.
  std::map<std::string, Checkpointed> state;
  // Unlike a listener, these two run on every rank, so they may change the training. What they do repeats
  // exactly across a resume if `state` has all that they remember.
  std::function<void(const Progress& progress, const StepResult& step)> after_step;
  /// Gets the first rank's validation metrics, or test metrics if there is no validation set, after each
  /// epoch and the last step.
  std::function<void(const Progress& progress, const Metrics& metrics)> after_evaluation;
};

struct RunSummary {
  Progress progress;
  Metrics metrics;                     ///< The test and validation metrics of the weights that were saved.
  std::vector<amp::Finding> findings;  ///< Those of the last step that was measured.
  std::optional<Profile> profile;
  bool stopped_early = false;
};

class RunListener {
 public:
  virtual ~RunListener() = default;
  virtual void on_start(const Progress& /*progress*/) {}
  virtual void on_step(const Progress& /*progress*/) {}
  virtual void on_validation(const Progress& /*progress*/, const Metrics& /*metrics*/) {}
  /// Gets the test metrics.
  virtual void on_evaluation(const Progress& /*progress*/, const Metrics& /*metrics*/) {}
  /// The first step that was skipped for a cause that lowering the loss scale cannot cure.
  virtual void on_fault(const Progress& /*progress*/, const Diagnosis& /*diagnosis*/) {}
  /// Called once the results are written, while the folder is still locked.
  virtual void on_finish(const RunSummary& /*summary*/) {}
};

/// Trains, evaluating after each epoch and at the end. It shows a ProgressDisplay, unless the options are
/// quiet or `listener` brings its own. The folder receives model.safetensors, summary.json, metrics.jsonl, a
/// TensorBoard event file, statistics.jsonl, plan.json, checkpoint.safetensors and report.html. One that
/// another run is using is an InputError, and so is a file in the way that no run wrote. A run that is
/// overwritten is kept until this one has finished. A run that diverges keeps its last good checkpoint,
/// writes diagnosis.json and the report, and throws a DivergenceError. Under mpirun, only the first rank
/// writes, and only its listener is called.
RunSummary run(Trainer& trainer, Task& task, const RunOptions& options, RunListener* listener = nullptr);

}  // namespace mantissa::train
