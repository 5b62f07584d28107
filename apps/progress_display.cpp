#include "progress_display.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace mantissa::apps {
namespace {

constexpr int64_t plain_lines = 20;
constexpr int64_t smoothing_steps = 200;

std::string clock_time(double seconds) {
  const auto whole = std::llround(std::min(seconds, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

void ProgressDisplay::on_start(const train::Progress& progress) {
  start_ = progress;
  if (progress.steps > 0) print_line(fmt::format("resuming after step {}", progress.steps));
}

void ProgressDisplay::on_step(const train::Progress& progress) {
  if (std::isfinite(progress.loss)) {
    smoothed_loss_ +=
        (progress.loss - smoothed_loss_) / static_cast<double>(std::min(++losses_seen_, smoothing_steps));
  }
  if (bar_.is_due())
    bar_.draw(static_cast<double>(progress.steps) / static_cast<double>(progress.total_steps),
              status(progress));
  if (!bar_.is_on_terminal() && progress.steps % ((progress.total_steps - 1) / plain_lines + 1) == 0) {
    print_line(fmt::format("step {}/{}  {}", progress.steps, progress.total_steps, status(progress)));
  }
}

void ProgressDisplay::on_evaluation(const train::Progress& progress, const train::Metrics& metrics) {
  bar_.clear();
  if (progress.steps == 0) return;
  if (std::isnan(metrics.at("test_loss")))
    return print_line(fmt::format("epoch {}/{}, step {}: the output on the test set is not finite",
                                  progress.epoch, epochs_, progress.steps));
  const bool counts_tokens = !metrics.contains("test_accuracy");
  print_line(fmt::format("epoch {}/{}, step {}: test loss {:.4f}, {}accuracy {:.2f}%", progress.epoch,
                         epochs_, progress.steps, metrics.at("test_loss"), counts_tokens ? "token " : "",
                         100 * metrics.at(counts_tokens ? "test_token_accuracy" : "test_accuracy")));
}

void ProgressDisplay::on_fault(const train::Progress& progress, const train::Diagnosis& diagnosis) {
  bar_.clear();
  print_line(concat("warning: step ", progress.steps, " was not finite, and was skipped. ",
                    printable(to_string(diagnosis))));
}

void ProgressDisplay::on_finish(const train::RunSummary& summary) {
  constexpr size_t most_rows = 25;
  if (summary.profile) {
    Table rows = profile_table(*summary.profile);
    rows.resize(std::min(rows.size(), most_rows + 1));
    print_line(concat("\n", aligned_table(rows), "\n\n", join(profile_findings(*summary.profile), "\n"),
                      "\nAll the ops are in report.html, and ", printable(folder_ / "trace.json"),
                      " opens in Perfetto.\n"));
  }
  for (const amp::Finding& finding : summary.findings) print_line("note: " + printable(finding.text));
  const train::Progress& progress = summary.progress;
  print_line(fmt::format("{} steps ({} skipped) in {:.1f} s; saved in {}", progress.steps,
                         progress.skipped_steps, progress.seconds, printable(folder_)));
  finish_(summary.metrics);
}

std::string ProgressDisplay::status(const train::Progress& progress) const {
  const double elapsed = progress.seconds - start_.seconds;
  const double seconds_per_step = elapsed / static_cast<double>(progress.steps - start_.steps);
  const double loss = losses_seen_ > 0 ? smoothed_loss_ : progress.loss;
  return fmt::format(
      "loss {}  {:.0f} {}/s  scale {}{}  {} left",
      std::isnan(loss) ? "-" : (std::abs(loss) < 1e4 ? fmt::format("{:.3f}", loss) : brief(loss)),
      static_cast<double>(progress.samples - start_.samples) / elapsed, samples_, brief(progress.loss_scale),
      progress.skipped_steps > 0 ? concat(", ", progress.skipped_steps, " skipped") : "",
      clock_time(seconds_per_step * static_cast<double>(progress.total_steps - progress.steps)));
}

}  // namespace mantissa::apps
