#include "mantissa/core/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "mantissa/core/error.h"
#include "mantissa/core/ranks.h"

namespace mantissa {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace

void detail::CloseFile::operator()(std::FILE* file) const { std::fclose(file); }

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  size_ = static_cast<int64_t>(std::filesystem::file_size(path_, error));
  if (error) throw InputError("cannot read ", path_, ": ", error.message());
  file_.reset(std::fopen(path_.c_str(), "rb"));
  if (!file_) throw InputError("cannot read ", path_, ": ", last_system_error());
}

void InputFile::read(void* destination, int64_t bytes) {
  if (std::fread(destination, 1, bytes, file_.get()) == static_cast<size_t>(bytes)) return;
  throw InputError("cannot read ", path_, ": ",
                   std::feof(file_.get()) != 0 ? "it ends early" : last_system_error());
}

std::string InputFile::read_text(int64_t bytes) {
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

void InputFile::skip(int64_t bytes) {
  if (fseeko(file_.get(), bytes, SEEK_CUR) != 0)
    throw InputError("cannot read ", path_, ": ", last_system_error());
}

// The temporary name is none that a user's file has. A loop of one's own may have every rank
// save the same file.
AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      temporary_(concat(path_, ".mantissa-partial", ranks().is_first() ? "" : concat(ranks().index))),
      file_(std::fopen(temporary_.c_str(), "wb")) {
  if (!file_) fail();
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  std::filesystem::remove(temporary_, ignored);
}

void AtomicFile::write(const void* source, int64_t bytes) {
  if (std::fwrite(source, 1, bytes, file_.get()) != static_cast<size_t>(bytes)) fail();
}

void AtomicFile::commit() {
  // Without the sync, a power cut after the rename could leave the new name on empty contents.
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) fail();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  // This makes the new name last too. The file is whole either way, so a system that cannot do it is no
  // fault.
  const int folder = open((path_.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void AtomicFile::fail() const { throw Error("cannot write ", path_, ": ", last_system_error()); }

std::string read_text_file(const std::filesystem::path& path, int64_t max_bytes) {
  InputFile file(path);
  if (file.size() > max_bytes) {
    throw InputError("cannot read ", path, ": it has ", file.size(), " bytes, and the limit is ", max_bytes);
  }
  return file.read_text(file.size());
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text.data(), std::ssize(text));
  file.commit();
}

bool is_taken(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string read_start(const std::filesystem::path& path, int64_t bytes) try {
  InputFile file(path);
  return file.read_text(std::min(bytes, file.size()));
} catch (const InputError&) {
  return {};
}

bool has_contents(const std::filesystem::path& path, std::string_view contents) {
  std::error_code ignored;
  return std::filesystem::file_size(path, ignored) == contents.size() &&
         read_start(path, std::ssize(contents)) == contents;
}

bool is_among(const std::filesystem::path& file, std::span<const std::filesystem::path> others) {
  std::error_code ignored;
  return std::ranges::any_of(
      others, [&](const auto& other) { return std::filesystem::equivalent(file, other, ignored); });
}

void require_replaceable(const std::filesystem::path& file, bool is_ours,
                         std::span<const std::filesystem::path> inputs) {
  if (is_among(file, inputs))
    throw InputError(file, " would be replaced, but it is an input; write somewhere else");
  if (!is_ours && is_taken(file))
    throw InputError(file,
                     " would be replaced, but mantissa did not write it, or it has been changed since; move "
                     "it away, or write somewhere else");
}

FileSource files_in(const std::filesystem::path& folder) {
  return [folder](const std::string& name) -> std::optional<NamedFile> {
    if (!is_taken(folder / name)) return {};
    return NamedFile{folder / name, read_text_file(folder / name, int64_t{64} << 20)};
  };
}

void create_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw InputError("cannot create the folder ", path, ": ", error.message());
}

}  // namespace mantissa
