#include <set>

#include "support/checks.h"

#include "mantissa/data/image_data.h"
#include "mantissa/data/text_data.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// Of two pixels, which spell its number.
void write_numbered_image(const TemporaryFolder& folder, const std::string& name, int number) {
  const std::string label = concat(number % 2);
  std::filesystem::create_directories(folder.path() / label);
  folder.write(concat(label, "/", name, ".pgm"),
               concat("P5 2 1 255\n", static_cast<char>(number / 256), static_cast<char>(number % 256)));
}

std::set<int> numbers_in(const data::ImageSet& set) {
  std::set<int> numbers;
  const std::vector<uint8_t> pixels = set.images.to_vector<uint8_t>();
  for (int64_t i = 0; i < set.size(); ++i) {
    const int number = 256 * pixels[6 * i] + pixels[6 * i + 1];
    CHECK(set.labels.data<int64_t>()[i] == number % 2);
    numbers.insert(number);
  }
  return numbers;
}

bool overlap(const auto& a, const auto& b) {
  return std::ranges::any_of(a, [&](const auto& item) { return std::ranges::count(b, item) > 0; });
}

data::ParallelText sentences(int first, int end) {
  data::ParallelText text;
  for (int number = first; number < end; ++number) {
    text.sources.push_back(concat("Satz ", number / 2));
    text.targets.push_back(concat("sentence ", number));
  }
  return text;
}

}  // namespace

TEST_CASE("no image that was trained on is held out after images are added, copied or resized" *
          doctest::test_suite("pictures")) {
  const TemporaryFolder folder;
  for (int number = 0; number < 400; ++number) write_numbered_image(folder, concat(number), number);
  const data::ImageData before = data::load_images(folder.path());
  CHECK(std::abs(before.test.size() - 40) < 15);
  CHECK(data::load_images(folder.path(), {.size = 300}).test.size() == before.test.size());
  for (int number = 300; number < 450; ++number) write_numbered_image(folder, concat("0-", number), number);
  const data::ImageData after = data::load_images(folder.path());
  CHECK(after.train.size() + after.test.size() == 550);
  CHECK_FALSE(overlap(numbers_in(after.test), numbers_in(before.train)));
  CHECK_FALSE(overlap(numbers_in(after.test), numbers_in(after.train)));
}

TEST_CASE("of very few images, one is held out and each class is trained on" *
          doctest::test_suite("pictures")) {
  for (int first = 0; first < 60; first += 3) {
    const TemporaryFolder folder;
    for (int number = first; number < first + 3; ++number)
      write_numbered_image(folder, concat(number), number);
    const data::ImageData data = data::load_images(folder.path());
    CHECK(data.test.size() == 1);
    CHECK(data.train.labels.to_vector() == Floats{0, 1});
  }
}

TEST_CASE("no source that was trained on is held out after pairs are added") {
  for (const int pairs : {2000, 60'000}) {
    data::ParallelText before = sentences(100, pairs), after = sentences(0, pairs + 500);
    CHECK(std::abs(data::hold_out(before).size() - std::min(pairs / 20, 2000)) < 40);
    const data::ParallelText test = data::hold_out(after);
    CHECK_FALSE(data::describe_seen_pairs(before, test));
    CHECK_FALSE(data::describe_seen_pairs(after, test));
  }
}

TEST_CASE("the first release's split is every 20th pair") {
  data::ParallelText text = sentences(0, 45);
  CHECK(data::hold_out(text, data::Split::by_position).targets ==
        std::vector<std::string>{"sentence 21", "sentence 43"});
}

TEST_CASE("validation images come out of the training set, whatever the size, and leave the test set alone" *
          doctest::test_suite("pictures")) {
  const TemporaryFolder folder;
  for (int number = 0; number < 400; ++number) write_numbered_image(folder, concat(number), number);
  const data::ImageData plain = data::load_images(folder.path());
  const data::ImageData split = data::load_images(folder.path(), {.validation = {.fraction = 0.25}});
  CHECK_FALSE(plain.validation);
  const data::ImageSet validation = split.validation.value();
  CHECK(std::abs(validation.size() - 90) < 20);
  CHECK(split.train.size() + validation.size() == plain.train.size());
  CHECK(numbers_in(split.test) == numbers_in(plain.test));
  CHECK_FALSE(overlap(numbers_in(validation), numbers_in(split.train)));
  CHECK_FALSE(overlap(numbers_in(validation), numbers_in(split.test)));
  const data::ImageData resized =
      data::load_images(folder.path(), {.size = 3, .validation = {.fraction = 0.25}});
  CHECK(identical(resized.validation.value().labels, validation.labels));
}

TEST_CASE("validation pairs are the fraction that was asked for, and share no source with training") {
  data::ParallelText text = sentences(0, 4000);
  data::hold_out(text);
  const data::ParallelText validation = data::hold_out_validation(text, 0.03);
  CHECK(std::abs(validation.size() - 114) < 40);
  CHECK_FALSE(data::describe_seen_pairs(text, validation));
  check_error<InputError>([&] { data::hold_out_validation(text, 1); }, "below 1, but is 1");
  text = sentences(0, 2);
  check_error<InputError>([&] { data::hold_out_validation(text, 0.5); }, "too few distinct training samples");
}
