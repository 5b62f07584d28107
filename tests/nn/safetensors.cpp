#include "support/models.h"

#include "mantissa/core/file.h"

using namespace mantissa;
using namespace mantissa::test;
using namespace std::string_literals;

namespace {

std::string file_of(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

nn::Safetensors load(const std::string& contents) {
  const TemporaryFolder folder;
  return nn::load_safetensors(folder.write("w.safetensors", contents));
}

std::string save(const nn::Safetensors& contents) {
  const TemporaryFolder folder;
  nn::save_safetensors(folder.path() / "w.safetensors", contents);
  return read_text_file(folder.path() / "w.safetensors", 1 << 20);
}

}  // namespace

TEST_CASE("the bytes written are those that the format defines") {
  CHECK(save({{{"w", transpose(Tensor::from<uint8_t>({1, 2, 3, 4}, {2, 2}), 0, 1)}}}) ==
        file_of(R"({"w":{"data_offsets":[0,4],"dtype":"U8","shape":[2,2]}} )", "\1\3\2\4"));
}

TEST_CASE("another writer's file loads, in any order and with doubles") {
  const auto file = load(file_of(R"({"a":{"dtype":"F64","shape":[],"data_offsets":[2,10]},)"
                                 R"("b":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}})",
                                 "\x80\x3F\0\0\0\0\0\0\4\x40"s));
  CHECK(file.tensors.at("a").item() == 2.5);
  CHECK(identical(file.tensors.at("b"), ones({1}, {DType::bf16})));
}

TEST_CASE("every dtype and the metadata round-trip") {
  nn::Safetensors contents{.metadata = {{"note", "\"é\"\n"}}};
  for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::i64, DType::e4m3, DType::e5m2,
                            DType::f16, DType::bf16, DType::f32})
    contents.tensors[to_string(dtype)] = cast(arange(5), dtype);
  const nn::Safetensors loaded = load(save(contents));
  CHECK(differing(contents.tensors, loaded.tensors) == "");
  CHECK(loaded.metadata == contents.metadata);
}

TEST_CASE("a damaged file is refused with its cause") {
  const auto refuses = [](const std::string& contents, const std::string& message) {
    check_error<InputError>([&] { load(contents); }, message);
  };
  const auto entry = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return concat(R"({"w":{"dtype":")", dtype, R"(","shape":)", shape, R"(,"data_offsets":)", offsets, "}}");
  };
  refuses("", "only 0 bytes");
  refuses("PK\3\4 and so on", "as torch.save writes");
  refuses("\x80\x02\x8A\x0Al\xFC\x9C\x46 and so on", "safetensors.torch.save_file({k: v.contiguous()");
  refuses("<!DOCTYPE html>", "looks like a web page");
  refuses("version https://git-lfs.github.com/spec/v1", "Git LFS pointer");
  refuses("just some words", "does not begin with the length");
  refuses(file_of(std::string(100'000, '['), ""), "nested too deeply");
  refuses(file_of(R"({"w":{},"w":{}})", ""), "appears twice");
  refuses(file_of(entry("U8", "[1,1,1,1,1,1,1,1,1]", "[0,1]"), "a"), "at most 8");
  refuses(file_of(entry("U8", "[4]", "[0,4]"), "abc"), "cut short");
  refuses(file_of(entry("U8", "[2]", "[1,3]"), "abc"), "follows a gap");
  refuses(file_of(entry("F32", "[3]", "[0,3]"), "abc"), "do not fit F32");
  refuses(file_of(entry("C64", "[3]", "[0,3]"), "abc"), "'C64'");
  refuses(file_of(entry("U8", "[-3]", "[0,3]"), "abc"), "whole numbers");
  refuses(file_of(entry("U8", "[1000000000000]", "[0,1000000000000]"), ""), "cut short");
}

TEST_CASE("a file with any one byte changed, or cut anywhere, loads or is an InputError") {
  const std::string intact = save({{{"a", ones({2, 3})}, {"b", arange(2)}}, {{"k", "v"}}});
  manual_seed(0);
  const auto bytes = randint(0, 128, {std::ssize(intact)}).to_vector<uint8_t>();
  int refused = 0;
  for (size_t i = 0; i < intact.size(); ++i) {
    CHECK_THROWS_AS(load(intact.substr(0, i)), InputError);
    std::string changed = intact;
    changed[i] = static_cast<char>(bytes[i]);
    try {
      load(changed);
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("weights load in any floating dtype, batch norm's count included") {
  const TemporaryFolder folder;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    nn::BatchNorm norm(2);
    TensorMap weights = norm.state_dict();
    for (auto& [name, tensor] : weights) tensor = full(tensor.shape(), 3, {dtype});
    nn::save_safetensors(folder.path() / "w", {weights});
    nn::load_weights(norm, folder.path() / "w");
    for (const auto& [name, tensor] : norm.state_dict())
      CHECK(tensor.to_vector() == Floats(tensor.numel(), 3));
  }
}
