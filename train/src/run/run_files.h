#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>

#include "mantissa/train/profile.h"

// The names and JSON of the files in a run's folder, for the run that writes them and the report that reads
// them.

namespace mantissa::train {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

inline constexpr const char* model_file = "model.safetensors";
inline constexpr const char* summary_file = "summary.json";
inline constexpr const char* metrics_file = "metrics.jsonl";
inline constexpr const char* statistics_file = "statistics.jsonl";
inline constexpr const char* plan_file = "plan.json";
inline constexpr const char* diagnosis_file = "diagnosis.json";
inline constexpr const char* profile_file = "profile.json";
inline constexpr const char* trace_file = "trace.json";
inline constexpr const char* report_file = "report.html";
inline constexpr const char* comparison_file = "comparison.json";
inline constexpr const char* previous_checkpoint_file = "checkpoint.previous.safetensors";
/// Where a run that replaces another is, until its first checkpoint; and where the other is from
/// then until it finishes.
inline constexpr const char* new_run_folder = "mantissa-new-run";
inline constexpr const char* replaced_run_folder = "mantissa-replaced-run";

/// With a line end.
std::string to_text(const Json& json, int indent);
inline Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

/// The long part of a line of statistics comes last, after this, so that a reader can leave it out.
inline constexpr const char* layers_key = R"(,"layers":[)";
/// One line.
std::string statistics_line(int64_t step, const amp::Statistics& statistics);
Json json_of(const Diagnosis& diagnosis);
Json json_of(const Profile& profile);

}  // namespace mantissa::train
