#include "run/folder/written_files.h"

#include <algorithm>

#include "run/best_epoch.h"
#include "run/prefixed.h"

#include "mantissa/core/file.h"
#include "mantissa/data/checksum.h"
#include "mantissa/nn/state.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/train/run.h"

namespace mantissa::train {
namespace {

constexpr const char* list_file = ".mantissa-files";

struct OwnFormat {
  std::string_view name;
  std::array<std::string_view, 2> marks;  ///< Both appear near the file's start.
};

/// The checkpoint comes last, so that a run that is being moved is whole once that has arrived.
constexpr std::array<OwnFormat, 13> own_formats{{
    {metrics_file, {R"({"step":)", R"("skipped_steps":)"}},
    {statistics_file, {R"({"step":)", R"("sees_all_losses":)"}},
    {event_file, event_file_marks},
    {summary_file, {R"("skipped_steps":)", R"("loss_scale":)"}},
    {plan_file, {R"({"precision":)", R"("policy":)"}},
    {diagnosis_file, {R"("diverged":)", R"("remedies":)"}},
    {profile_file, {R"("findings":)", R"("fp32_saved_bytes":)"}},
    {trace_file, {R"("traceEvents":)", R"("cast_ms":)"}},
    {report_file, {report_title_start}},
    {comparison_file, {R"("seeds":)", R"("candidates":)"}},
    {"run.toml", {"# To repeat this run: "}},
    {previous_checkpoint_file, {R"("mantissa_checkpoint":)"}},
    {checkpoint_file, {R"("mantissa_checkpoint":)"}},
}};

const OwnFormat* own_format(const std::string& name) {
  const auto* found = std::ranges::find(own_formats, name, &OwnFormat::name);
  return found != own_formats.end() ? found : nullptr;
}

/// A log starts empty, and is open while its run lasts.
bool is_log(const std::string& name) { return name.ends_with(".jsonl") || name == event_file; }

std::string checksum_of_file(const fs::path& path) {
  constexpr int64_t part = 1 << 20;
  InputFile file(path);
  data::Checksum sum;
  for (int64_t left = file.size(); left > 0; left -= part) sum.add(file.read_text(std::min(left, part)));
  return sum.text();
}

/// A finished run's model file has the checkpoint's last weights or its best ones. If the run was then
/// resumed, it has older weights of the same shapes.
bool has_own_weights(const fs::path& folder, bool is_finished) {
  const TensorMap weights = nn::read_weights(folder / model_file);
  const auto are_same = [&](const auto& one, const auto& other) {
    const auto checksum = [](const Tensor& tensor) {
      return data::Checksum().add(ops::cast(tensor, DType::f32)).value();
    };
    return one.first == other.first && one.second.shape() == other.second.shape() &&
           (!is_finished || checksum(one.second) == checksum(other.second));
  };
  if (std::ranges::equal(weights, nn::read_weights(folder / checkpoint_file), are_same)) return true;
  const std::string best = concat(best_tensors_prefix, "model.");
  return std::ranges::equal(
      weights, part_under(best, nn::load_safetensors(folder / checkpoint_file, best).tensors), are_same);
}

constexpr std::array translation_files{"translations.txt", "references.txt"};

/// train_bart wrote the two at one moment, with a line for each test pair.
bool has_own_translations(const fs::path& folder, const std::string& test_text) {
  std::vector<fs::file_time_type> times;
  for (const char* name : translation_files) {
    if (!test_text.starts_with(
            concat(std::ranges::count(read_text_file(folder / name, int64_t{1} << 30), '\n'), " lines")))
      return false;
    times.push_back(fs::last_write_time(folder / name));
  }
  return std::chrono::abs(times[0] - times[1]) < std::chrono::seconds(2);
}

}  // namespace

WrittenFiles::WrittenFiles(fs::path folder, std::vector<fs::path> inputs)
    : folder_(std::move(folder)), inputs_(std::move(inputs)) {
  if (!is_taken(folder_ / list_file)) {
    adopt_unlisted_run();
    return;
  }
  try {
    checksums_ = Json::parse(read_text_file(folder_ / list_file, 1 << 20));
  } catch (const Json::exception&) {
    throw InputError(folder_ / list_file, " is damaged; delete it");
  }
  std::erase_if(checksums_, [](const auto& entry) { return fs::path(entry.first).has_parent_path(); });
}

/// For a run of the first release, or one that was copied without its hidden files. Its checkpoint shows
/// which other files are its own.
void WrittenFiles::adopt_unlisted_run() try {
  if (!is_ours(checkpoint_file)) return;
  const CheckpointInfo run = inspect_checkpoint(folder_ / checkpoint_file);
  for (const auto& [name, contents] : run.files) {
    if (!fs::path(name).has_parent_path()) checksums_[name] = {data::Checksum().add(contents).text()};
  }
  if (!is_taken(folder_ / model_file) || !is_ours(metrics_file) ||
      !has_own_weights(folder_, is_ours(summary_file)))
    return;
  checksums_[model_file] = {checksum_of_file(folder_ / model_file)};
  if (!run.settings.contains("test_text") || !has_own_translations(folder_, run.settings.at("test_text")))
    return;
  for (const char* name : translation_files) checksums_[name] = {checksum_of_file(folder_ / name)};
} catch (const InputError&) {
  // What cannot be read is not known to be ours.
}

bool WrittenFiles::is_ours(const std::string& name) const {
  const fs::path file = folder_ / name;
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return false;
  if (is_log(name) && own_format(name) != nullptr && has_contents(file, "")) return true;
  if (const OwnFormat* format = own_format(name)) {
    const std::string start = read_start(file, 1 << 20);
    if (std::ranges::all_of(format->marks,
                            [&](std::string_view mark) { return start.find(mark) != std::string::npos; }))
      return true;
  }
  const auto recorded = checksums_.find(name);
  return recorded != checksums_.end() && std::ranges::count(recorded->second, checksum_of_file(file)) > 0;
}

bool WrittenFiles::is_input(const std::string& name) const { return is_among(folder_ / name, inputs_); }

void WrittenFiles::require_writable(const std::string& name) const {
  require_replaceable(folder_ / name, is_ours(name), inputs_);
}

void WrittenFiles::record(const std::string& name, const std::string& checksum) {
  std::vector<std::string>& known = checksums_[name];
  if (known.size() > 1)
    known = {fs::is_regular_file(folder_ / name) ? checksum_of_file(folder_ / name) : known.back()};
  known.push_back(checksum);
  write_text_file(folder_ / list_file, to_text(checksums_, 2));
}

void WrittenFiles::write(const std::string& name, const std::string& contents) {
  if (has_contents(folder_ / name, contents)) return;
  require_writable(name);
  record(name, data::Checksum().add(contents).text());
  write_text_file(folder_ / name, contents);
}

void WrittenFiles::write_with(const std::string& name, const std::function<void(const fs::path&)>& writer) {
  require_writable(name);
  if (own_format(name) != nullptr) return writer(folder_ / name);
  const fs::path whole = folder_ / (name + ".mantissa-new");
  writer(whole);
  record(name, checksum_of_file(whole));
  fs::rename(whole, folder_ / name);
}

void WrittenFiles::remove(const std::string& name) const {
  if (is_ours(name) && !is_input(name)) fs::remove(folder_ / name);
}

std::vector<std::string> WrittenFiles::names() const {
  std::vector<std::string> all;
  for (const auto& [name, checksums] : checksums_) {
    if (own_format(name) == nullptr) all.push_back(name);
  }
  for (const OwnFormat& format : own_formats) all.emplace_back(format.name);
  return all;
}

void WrittenFiles::remove_all(const std::set<std::string>& kept) const {
  for (const std::string& name : names()) {
    if (!kept.contains(name)) remove(name);
  }
}

void WrittenFiles::remove_folder() const {
  remove_all();
  if (std::ranges::any_of(names(), [&](const std::string& name) { return is_ours(name); })) return;
  std::error_code absent_or_not_empty;
  fs::remove(folder_ / list_file, absent_or_not_empty);
  if (fs::is_directory(fs::symlink_status(folder_))) fs::remove(folder_, absent_or_not_empty);
}

void WrittenFiles::move_all_to(WrittenFiles& other) {
  create_folder(other.folder_);
  std::vector<std::string> moving = names();
  std::erase_if(moving, [&](const std::string& name) {
    const bool is_there = fs::is_regular_file(other.folder_ / name) && !is_log(name);
    return !is_ours(name) ||
           (is_there && checksum_of_file(other.folder_ / name) == checksum_of_file(folder_ / name));
  });
  for (const std::string& name : moving) {
    other.require_writable(name);
    if (checksums_.contains(name)) other.checksums_[name] = checksums_.at(name);
  }
  write_text_file(other.folder_ / list_file, to_text(other.checksums_, 2));
  for (const std::string& name : moving) {
    if (is_input(name)) {
      fs::copy_file(folder_ / name, other.folder_ / name, fs::copy_options::overwrite_existing);
    } else {
      fs::rename(folder_ / name, other.folder_ / name);
    }
  }
}

}  // namespace mantissa::train
