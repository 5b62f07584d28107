#include "support/checks.h"

#include "mantissa/core/file.h"
#include "mantissa/core/text.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("a file is replaced only on commit, and leaves nothing else behind") {
  const TemporaryFolder folder;
  const auto path = folder.write("notes", "old");
  AtomicFile(path).write("abandoned", 9);
  CHECK(read_text_file(path, 100) == "old");
  write_text_file(path, "new");
  CHECK(read_text_file(path, 100) == "new");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a file that cannot be used is named") {
  const TemporaryFolder folder;
  const auto path = folder.write("notes", "four");
  check_error<InputError>([&] { read_text_file(folder.path() / "absent", 9); }, "absent");
  check_error<InputError>([&] { read_text_file(folder.path(), 9); }, folder.path());
  check_error<InputError>([&] { read_text_file(path, 3); }, "notes");
  check_error<InputError>([&] { create_folder(path / "inner"); }, "inner");
}

TEST_CASE("a user's text stays on one short line in a message") {
  CHECK(in_quotes("fc1") == "'fc1'");
  CHECK(in_quotes("a\nb\x1b[0m").find_first_of("\n\x1b") == std::string::npos);
  CHECK(in_quotes(std::string(100'000, 'x')).size() < 300);
}

TEST_CASE("the likeliest slip comes first") {
  CHECK(near_misses("sofmax", {"sum", "log_softmax", "softmax", "amax"}).front() == "softmax");
}
