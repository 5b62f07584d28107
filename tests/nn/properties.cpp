#include "support/models.h"
#include "support/random_views.h"

#include "mantissa/ops/elementwise.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("any views of any dtypes, under any names, load as they were saved") {
  const TemporaryFolder folder;
  const std::vector<std::string> pieces{"a", ".", "\"", "\\", "\n", "é", " ", std::string(1, '\0')};
  const std::vector<DType> dtypes{DType::boolean, DType::u8,  DType::i32,  DType::i64, DType::e4m3,
                                  DType::e5m2,    DType::f16, DType::bf16, DType::f32};
  const auto random_name = [&] {
    std::string name;
    for (int64_t length = pick(0, 4); length > 0; --length) name += pieces[pick(0, std::ssize(pieces) - 1)];
    return name;
  };
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    manual_seed(seed);
    nn::Safetensors saved;
    for (int64_t count = pick(0, 6); count > 0; --count) {
      const Tensor values =
          ops::cast(rand(random_shape(4, 0)) * 100, dtypes[pick(0, std::ssize(dtypes) - 1)]);
      saved.tensors[random_name()] = random_view_of(values).view;
      saved.metadata[random_name()] = random_name();
    }
    nn::save_safetensors(folder.path() / "file", saved);
    const nn::Safetensors loaded = nn::load_safetensors(folder.path() / "file");
    REQUIRE(loaded.metadata == saved.metadata);
    REQUIRE(loaded.tensors.size() == saved.tensors.size());
    REQUIRE(differing(saved.tensors, loaded.tensors) == "");

    std::filesystem::resize_file(
        folder.path() / "file",
        pick(0, static_cast<int64_t>(std::filesystem::file_size(folder.path() / "file")) - 1));
    CHECK_THROWS_AS(nn::load_safetensors(folder.path() / "file"), InputError);
  }
}
