#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <filesystem>

#include "mantissa/train/comparison.h"
#include "mantissa/train/run.h"

// The names and JSON of the files in a run's folder, for the run that writes them and the report that reads
// them.

namespace mantissa::train {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

inline constexpr const char* statistics_file = "statistics.jsonl";
inline constexpr const char* plan_file = "plan.json";
inline constexpr const char* diagnosis_file = "diagnosis.json";
inline constexpr const char* profile_file = "profile.json";
inline constexpr const char* trace_file = "trace.json";
inline constexpr const char* report_file = "report.html";
/// TensorBoard reads any file with "tfevents" in its name.
inline constexpr const char* event_file = "events.out.tfevents.mantissa";
inline constexpr const char* previous_checkpoint_file = "checkpoint.previous.safetensors";
/// When overwriting, the new run is in the first until its first checkpoint. From then until it finishes, the
/// old run is in the second.
inline constexpr const char* new_run_folder = "mantissa-new-run";
inline constexpr const char* replaced_run_folder = "mantissa-replaced-run";

/// Near the start of every report, and so the way to recognise one.
inline constexpr const char* report_title_start = "<title>mantissa: ";

/// The format's version and the writer's name, which the first record of an event file has.
inline constexpr std::array<std::string_view, 2> event_file_marks{"brain.Event:2", "mantissa::train"};

struct JsonSyntax {
  bool throws = true;  ///< Otherwise a syntax error gives a discarded value.
  bool allows_comments = false;
};

/// Drops values that are nested `max_depth` deep, as copying or printing them could overflow the stack.
template <class Document = Json>
Document parse_to_depth(const std::string& text, int max_depth, JsonSyntax syntax = {}) {
  const auto is_shallow = [&](int depth, typename Document::parse_event_t, const Document&) {
    return depth < max_depth;
  };
  return Document::parse(text, is_shallow, syntax.throws, syntax.allows_comments);
}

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
