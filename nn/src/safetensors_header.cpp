#include "safetensors_header.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <set>

#include "mantissa/core/error.h"

namespace mantissa::nn {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

using Json = nlohmann::json;

constexpr int64_t length_bytes = 8;
constexpr const char* metadata_key = "__metadata__";

template <class Stored, class Held>
Tensor read_converted(InputFile& file, const Shape& shape) {
  std::vector<Stored> stored(element_count(shape));
  file.read(stored.data(), std::ssize(stored) * static_cast<int64_t>(sizeof(Stored)));
  return Tensor::from(std::vector<Held>(stored.begin(), stored.end()), shape);
}

constexpr std::array<ElementType, 15> element_types{
    {{"BOOL", DType::boolean, 1},
     {"U8", DType::u8, 1},
     {"I32", DType::i32, 4},
     {"I64", DType::i64, 8},
     {"F8_E4M3", DType::e4m3, 1},
     {"F8_E5M2", DType::e5m2, 1},
     {"F16", DType::f16, 2},
     {"BF16", DType::bf16, 2},
     {"F32", DType::f32, 4},
     {"F64", DType::f32, 8, read_converted<double, float>},
     {"I8", DType::i32, 1, read_converted<int8_t, int32_t>},
     {"I16", DType::i32, 2, read_converted<int16_t, int32_t>},
     {"U16", DType::i32, 2, read_converted<uint16_t, int32_t>},
     {"U32", DType::i64, 4, read_converted<uint32_t, int64_t>},
     {"U64", DType::i64, 8, read_converted<uint64_t, int64_t>}}};

/// Refuses a repeated name, which the library would drop, and nesting that would overflow its stack. Its own
/// callback could too, but takes time quadratic in the number of tensors.
struct HeaderCheck final : Json::json_sax_t {
  int depth = 0;
  std::set<std::string> names;

  bool enter() {
    if (++depth > 8) throw Error("its header is nested too deeply");
    return true;
  }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return --depth >= 0; }
  bool end_array() override { return --depth >= 0; }
  bool key(std::string& name) override {
    if (depth == 1 && !names.insert(name).second) throw Error("the name ", in_quotes(name), " appears twice");
    return true;
  }
  bool parse_error(size_t /*place*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }
};

/// What a file is that starts with these bytes and is no safetensors.
std::string describe_other_format(std::string_view start, const std::filesystem::path& path) {
  if (start.starts_with("PK\3\4") || (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)) {
    const auto literal = [](const std::string& text) {
      return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    };
    return concat(
        "it is a .pth file, as torch.save writes; convert it in Python with: import torch, "
        "safetensors.torch; "
        "safetensors.torch.save_file({k: v.contiguous().clone() for k, v in torch.load(",
        literal(path), ", map_location=\"cpu\").items()}, ",
        literal(std::filesystem::path(path).replace_extension(".safetensors")), ")");
  }
  if (start == "version ") return "it is only a Git LFS pointer; fetch the file with git lfs pull";
  if (start[0] == '<') return "it looks like a web page; get the file again";
  if (start.starts_with("\x1F\x8B")) return "it is gzipped; unpack it with gunzip";
  return concat("it does not begin with the length of a header, which may have at most ", max_header_bytes,
                " bytes");
}

Json read_json(InputFile& file, const std::filesystem::path& path, int64_t& data_bytes) {
  if (file.size() < length_bytes) throw Error("it has only ", file.size(), " bytes");
  std::array<char, length_bytes> start{};
  file.read(start.data(), length_bytes);
  const auto length = std::bit_cast<uint64_t>(start);
  // A zip file's start can read as a length of 67 MB.
  if (length > max_header_bytes || length == 0x04034B50)
    throw Error(describe_other_format({start.data(), start.size()}, path));
  data_bytes = file.size() - length_bytes - static_cast<int64_t>(length);
  if (data_bytes < 0) throw Error("it is cut short inside its header");
  const std::string text = file.read_text(static_cast<int64_t>(length));
  HeaderCheck check;
  Json header = Json::sax_parse(text, &check) ? Json::parse(text) : Json();
  if (!header.is_object()) throw Error("its header is not a JSON object");
  return header;
}

Dims whole_numbers(const Json& description, const char* key) {
  const auto list = description.find(key);
  const auto is_whole = [](const Json& value) {
    return value.is_number_unsigned() && value.get<int64_t>() >= 0;
  };
  if (list == description.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_whole)) {
    throw Error("its ", key, " must be a list of whole numbers");
  }
  Dims numbers;
  for (const Json& value : *list) numbers.push_back(value.get<int64_t>());
  return numbers;
}

Entry parse_entry(const std::string& name, const Json& description) try {
  if (!description.contains("dtype") || !description["dtype"].is_string()) throw Error("it has no dtype");
  const auto type_name = description["dtype"].get<std::string>();
  const auto* type = std::ranges::find(element_types, type_name, &ElementType::name);
  if (type == element_types.end()) throw Error("this version cannot read its dtype, ", in_quotes(type_name));
  const Shape shape = whole_numbers(description, "shape");
  const Dims offsets = whole_numbers(description, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != element_count(shape) * type->bytes) {
    throw Error("its data_offsets ", offsets, " do not fit ", type_name, " of shape ", shape);
  }
  return {name, *type, shape, offsets[0], offsets[1]};
} catch (const Error& error) {
  throw Error("in the tensor ", in_quotes(name), ", ", error.what());
}

std::map<std::string, std::string> parse_metadata(const Json& metadata) {
  const auto is_text = [](const Json& value) { return value.is_string(); };
  if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_text)) {
    throw Error("its metadata must map strings to strings");
  }
  return metadata;
}

void sort_and_check_tiling(std::vector<Entry>& entries, int64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered)
      throw Error("the tensor ", in_quotes(entry.name), " overlaps another or follows a gap");
    covered = entry.end;
  }
  if (covered != data_bytes) {
    throw Error(covered > data_bytes ? "it is cut short: " : "", "its header describes ", covered,
                " bytes of tensors, but it holds ", data_bytes);
  }
}

}  // namespace

const ElementType& element_type_of(DType dtype) {
  return *std::ranges::find(element_types, dtype, &ElementType::dtype);
}

Header read_header(InputFile& file, const std::filesystem::path& path) try {
  int64_t data_bytes = 0;
  const Json json = read_json(file, path, data_bytes);
  Header header;
  for (const auto& [name, description] : json.items()) {
    if (name != metadata_key) {
      header.entries.push_back(parse_entry(name, description));
    } else if (!description.is_null()) {
      header.metadata = parse_metadata(description);
    }
  }
  sort_and_check_tiling(header.entries, data_bytes);
  return header;
} catch (const Error& error) {
  throw InputError("cannot read ", path, " as safetensors: ", error.what());
}

void write_header(AtomicFile& file, const Header& header) {
  Json json = Json::object();
  if (!header.metadata.empty()) json[metadata_key] = header.metadata;
  int64_t offset = 0;
  for (const Entry& entry : header.entries) {
    if (entry.name == metadata_key) throw Error("a tensor cannot be named ", metadata_key);
    const int64_t begin = std::exchange(offset, offset + element_count(entry.shape) * entry.type.bytes);
    json[entry.name] = {{"dtype", entry.type.name},
                        {"shape", std::vector<int64_t>(entry.shape.begin(), entry.shape.end())},
                        {"data_offsets", {begin, offset}}};
  }
  std::string text = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  file.write(&length, length_bytes);
  file.write(text.data(), std::ssize(text));
}

}  // namespace mantissa::nn
