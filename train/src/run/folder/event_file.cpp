#include "run/folder/event_file.h"

#include <protozero/pbf_writer.hpp>

#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>

#include "mantissa/core/file.h"

// An event file is a TFRecord file of TensorFlow's Event messages. A record is the length of its message, a
// checksum of that, the message, and a checksum of the message.

namespace mantissa::train {
namespace {

static_assert(std::endian::native == std::endian::little);

// The numbers of the fields, in event.proto and summary.proto.
constexpr uint32_t event_wall_time = 1, event_step = 2, event_file_version = 3, event_summary = 5,
                   event_source_metadata = 10;
constexpr uint32_t metadata_writer = 1, summary_value = 1, value_tag = 1, value_simple_value = 2;

constexpr size_t record_header_bytes = 12, record_footer_bytes = 4;

/// CRC-32C, whose polynomial is not zlib's, rotated and offset as TFRecord asks.
uint32_t masked_crc(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78U;
  }
  return std::rotr(~crc, 15) + 0xA282EAD8U;
}

std::string bytes_of(auto number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

std::string record_of(const std::string& message) {
  const std::string length = bytes_of(uint64_t{message.size()});
  return length + bytes_of(masked_crc(length)) + message + bytes_of(masked_crc(message));
}

/// Empty unless `bytes` starts with a whole and intact record.
std::string_view first_record(std::string_view bytes) {
  constexpr size_t frame = record_header_bytes + record_footer_bytes;
  if (bytes.size() < frame) return {};
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length > bytes.size() - frame) return {};
  const std::string_view record = bytes.substr(0, length + frame);
  return record == record_of(std::string(bytes.substr(record_header_bytes, length))) ? record : "";
}

std::string event_record(const std::function<void(protozero::pbf_writer&)>& add_fields) {
  std::string message;
  protozero::pbf_writer event(message);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  event.add_double(event_wall_time, now.count());
  add_fields(event);
  return record_of(message);
}

std::string version_record() {
  return event_record([](protozero::pbf_writer& event) {
    event.add_string(event_file_version, event_file_marks[0].data(), event_file_marks[0].size());
    protozero::pbf_writer(event, event_source_metadata)
        .add_string(metadata_writer, event_file_marks[1].data(), event_file_marks[1].size());
  });
}

std::string scalars_record(const Json& line) {
  return event_record([&](protozero::pbf_writer& event) {
    event.add_int64(event_step, line.at("step").get<int64_t>());
    protozero::pbf_writer summary(event, event_summary);
    for (const auto& [name, number] : line.items()) {
      if (name == "step") continue;
      protozero::pbf_writer value(summary, summary_value);
      value.add_string(value_tag, name);
      // JSON has null for a value that is not finite.
      value.add_float(value_simple_value, number.is_number() ? number.get<float>() : NAN);
    }
  });
}

}  // namespace

EventFile::EventFile(const fs::path& folder)
    : file_(std::make_unique<GrowingFile>(folder / event_file, OptionName::run_folder)) {
  const std::string earlier = read_text_file(folder / event_file, file_->size());
  std::string_view unread = earlier;
  std::string missing;
  // The records that are there stay, as only they know when their steps were taken.
  const auto keeps_next = [&] {
    const size_t size = first_record(unread).size();
    unread.remove_prefix(size);
    return size > 0;
  };
  if (!keeps_next()) missing = version_record();
  std::ifstream lines(folder / metrics_file);
  for (std::string text; std::getline(lines, text);) {
    const Json line = parse_to_depth(text, 2, {.throws = false});
    if (line.contains("step") && line["step"].is_number_integer() && !keeps_next())
      missing += scalars_record(line);
  }
  file_->keep_first(std::ssize(earlier) - std::ssize(unread));
  file_->append(missing);
}

void EventFile::append(const Json& line) const { file_->append(scalars_record(line)); }

}  // namespace mantissa::train
