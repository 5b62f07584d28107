#include "mantissa/train/profile.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>

#include "step/replay.h"

#include "mantissa/amp/plan.h"
#include "mantissa/core/file.h"
#include "mantissa/ops/conversion_clock.h"

namespace mantissa::train {
namespace timing {

/// One pass of one op.
struct Span {
  amp::PlannedOp op;
  bool is_backward = false;
  double start_ms = 0, ms = 0, cast_ms = 0;
  int64_t peak_bytes = 0;
};

struct Timeline {
  std::vector<Span> spans;
  double start_ms = 0, end_ms = 0;
  int64_t peak_bytes = 0, saved_bytes = 0;

  double passes_end_ms() const { return spans.empty() ? start_ms : spans.back().start_ms + spans.back().ms; }
};

}  // namespace timing

namespace {

using timing::Span;
using timing::Timeline;

double now_ms(Device device) {
  synchronize(device);
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

class OpTimer final : Observer {
 public:
  static Timeline time(Device device, const std::function<void()>& work) {
    OpTimer timer(device);
    const ObserverGuard observing(timer);
    timer.timeline_.start_ms = now_ms(device);
    work();
    timer.timeline_.end_ms = now_ms(device);
    timer.note_peak();
    return std::move(timer.timeline_);
  }

 private:
  explicit OpTimer(Device device) : device_(device) { reset_peak_memory(device); }

  int64_t note_peak() {
    const int64_t peak = memory_stats(device_).peak_bytes;
    timeline_.peak_bytes = std::max(timeline_.peak_bytes, peak);
    return peak;
  }

  void before_op(const OpDef& /*op*/) override {
    note_peak();
    reset_peak_memory(device_);
    if (timeline_.spans.empty()) first_live_bytes_ = memory_stats(device_).live_bytes;
    live_bytes_ = memory_stats(device_).live_bytes;
    cast_seconds_ = conversions_.seconds();
    start_ms_ = now_ms(device_);
  }

  Span& add_span(bool is_backward) {
    const double ms = now_ms(device_) - start_ms_;
    return timeline_.spans.emplace_back(
        Span{{}, is_backward, start_ms_, ms, 1000 * (conversions_.seconds() - cast_seconds_), note_peak()});
  }

  void after_forward(const OpEvent& event) override { add_span(false).op = amp::describe(event); }

  void after_backward(const BackwardEvent& event) override {
    Span& span = add_span(true);
    span.op = {.layer = event.scope != nullptr ? event.scope->path() : "",
               .op = std::string(event.op.name()),
               .kernel = std::string(event.kernel.name)};
    if (timeline_.saved_bytes == 0) timeline_.saved_bytes = live_bytes_ - first_live_bytes_;
  }

  Device device_;
  ops::ConversionClock conversions_;
  Timeline timeline_;
  double start_ms_ = 0, cast_seconds_ = 0;
  int64_t first_live_bytes_ = 0, live_bytes_ = 0;
};

std::string operand_format(const amp::PlannedOp& op) {
  if (const auto quantizer = op.rounding ? (*op.rounding)[Site::forward_input] : std::nullopt)
    return to_string(*quantizer);
  return op.tf32 ? "tf32" : amp::format_name(op.output_dtype);
}

/// One step's sums, with the rows in the order in which they were first met.
class RowSums {
 public:
  void add(const Span& span, bool is_reference) {
    const auto [entry, is_new] = places_.try_emplace({span.op.layer, span.op.op}, rows.size());
    if (is_new)
      rows.push_back({span.op.layer, span.op.op, operand_format(span.op), span.op.kernel, span.op.emulated});
    ProfiledOp& row = rows[entry->second];
    (is_reference ? row.fp32_ms : (span.is_backward ? row.backward_ms : row.forward_ms)) += span.ms;
    if (is_reference) return;
    row.cast_ms += span.cast_ms;
    row.peak_bytes = std::max(row.peak_bytes, span.peak_bytes);
    if (row.kernel.find(span.op.kernel) == std::string::npos)
      row.kernel += concat(row.kernel.empty() ? "" : " and ", span.op.kernel);
  }

  void clear_times() {
    for (ProfiledOp& row : rows) row.forward_ms = row.backward_ms = row.cast_ms = row.fp32_ms = 0;
  }

  std::vector<ProfiledOp> rows;

 private:
  std::map<std::pair<std::string, std::string>, size_t> places_;
};

template <class Items, class Value>
double median_of(const Items& items, Value value) {
  std::vector<double> values(items.size());
  std::ranges::transform(items, values.begin(), value);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

struct Profiler::TimedStep {
  Timeline own, reference;
};

Profiler::Profiler(Trainer& trainer) : trainer_(trainer) {}
Profiler::~Profiler() = default;

int64_t Profiler::steps() const { return std::ssize(steps_); }

StepResult Profiler::step(const std::function<Tensor()>& loss) {
  const WeightedLoss whole{std::cref(loss)};
  return time({&whole, 1}, [&] { return trainer_.step(loss); });
}

StepResult Profiler::step(const std::vector<int64_t>& sizes, const std::function<Tensor(size_t)>& loss) {
  return time(weighted_losses(sizes, loss), [&] { return trainer_.step(sizes, loss); });
}

StepResult Profiler::time(std::span<const WeightedLoss> losses, const std::function<StepResult()>& step) {
  const Device device = trainer_.optimizer().device();
  TimedStep timed;
  const auto run_references = [&] {
    for (const WeightedLoss& part : losses) run_reference(part.loss, part.weight);
  };
  replay(trainer_.model(), [&] { timed.reference = OpTimer::time(device, run_references); });
  StepResult result({}, {}, {});
  timed.own = OpTimer::time(device, [&] { result = step(); });
  steps_.push_back(std::move(timed));
  return result;
}

Profile Profiler::profile() const {
  if (steps_.empty()) throw Error("profile: no step has been taken through this Profiler");
  const std::span<const TimedStep> warm(steps_.data() + (steps_.size() > 1 ? 1 : 0),
                                        steps_.data() + steps_.size());
  RowSums sums;
  std::vector<std::vector<ProfiledOp>> by_step;
  for (const TimedStep& step : warm) {
    sums.clear_times();
    for (const Span& span : step.own.spans) sums.add(span, /*is_reference=*/false);
    for (const Span& span : step.reference.spans) sums.add(span, /*is_reference=*/true);
    by_step.push_back(sums.rows);
  }
  Profile profile{trainer_.policy().precision(), std::ssize(warm), sums.rows};
  for (size_t row = 0; row < profile.ops.size(); ++row) {
    for (const auto time :
         {&ProfiledOp::forward_ms, &ProfiledOp::backward_ms, &ProfiledOp::cast_ms, &ProfiledOp::fp32_ms})
      profile.ops[row].*time =
          median_of(by_step, [&](const auto& rows) { return row < rows.size() ? rows[row].*time : 0; });
  }
  profile.update_ms =
      median_of(warm, [](const TimedStep& step) { return step.own.end_ms - step.own.passes_end_ms(); });
  profile.step_ms =
      median_of(warm, [](const TimedStep& step) { return step.own.end_ms - step.own.start_ms; });
  for (const TimedStep& step : warm) {
    profile.peak_bytes = std::max(profile.peak_bytes, step.own.peak_bytes);
    profile.saved_bytes = std::max(profile.saved_bytes, step.own.saved_bytes);
    profile.fp32_saved_bytes = std::max(profile.fp32_saved_bytes, step.reference.saved_bytes);
  }
  return profile;
}

void Profiler::write_trace(const std::filesystem::path& path) const {
  using Object = nlohmann::json;
  Object events = Object::array();
  const auto add = [&](int track, const std::string& name, const char* category, double start_ms, double ms,
                       const Object& details) {
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", track},
                      {"ts", 1000 * (start_ms - steps_[0].reference.start_ms)},
                      {"dur", 1000 * ms},
                      {"args", details}});
  };
  for (const int track : {1, 2}) {
    events.push_back(
        {{"name", "thread_name"},
         {"ph", "M"},
         {"pid", 1},
         {"tid", track},
         {"args", {{"name", track == 1 ? trainer_.policy().precision() : "the same batch in fp32"}}}});
    for (const TimedStep& step : steps_) {
      const Timeline& timeline = track == 1 ? step.own : step.reference;
      add(track, "step", "step", timeline.start_ms, timeline.end_ms - timeline.start_ms, Object::object());
      for (const Span& span : timeline.spans) {
        add(track, concat(span.op.layer, span.op.layer.empty() ? "" : " ", span.op.op),
            span.is_backward ? "backward" : "forward", span.start_ms, span.ms,
            {{"kernel", span.op.kernel}, {"cast_ms", span.cast_ms}, {"peak_bytes", span.peak_bytes}});
      }
      if (track == 1)
        add(track, "update", "update", timeline.passes_end_ms(), timeline.end_ms - timeline.passes_end_ms(),
            Object::object());
    }
  }
  write_text_file(path, Object{{"traceEvents", events}, {"displayTimeUnit", "ms"}}.dump(
                            -1, ' ', false, Object::error_handler_t::replace));
}

}  // namespace mantissa::train
