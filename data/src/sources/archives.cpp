#include "sources/archives.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>

#include "sources/gzip_file.h"

#include "mantissa/data/limits.h"

namespace mantissa::data {
namespace {

constexpr size_t block_bytes = size_t{1} << 16;

/// libarchive converts names to the thread's locale, and in the default one fails on a name with an accent.
class Utf8Names {
 public:
  Utf8Names() = default;
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() {
    uselocale(outer_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }

 private:
  locale_t utf8_ = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t outer_ = uselocale(utf8_);
};

/// libarchive does not verify a gzip file's checksum, so zlib inflates for it.
struct InflatedBlocks {
  GzipFile file;
  std::vector<char> block = std::vector<char>(block_bytes);
  std::exception_ptr fault;

  la_ssize_t next() { return static_cast<la_ssize_t>(file.read_some(block.data(), block.size())); }

  static la_ssize_t read(archive* /*reader*/, void* context, const void** start) {
    auto& self = *static_cast<InflatedBlocks*>(context);
    *start = self.block.data();
    try {
      return self.next();
    } catch (const InputError&) {
      self.fault = std::current_exception();
      return -1;
    }
  }
};

class ArchiveReader {
 public:
  ArchiveReader(std::string name, int64_t stored_bytes)
      : name_(std::move(name)), stored_bytes_(stored_bytes) {
    for (const auto support :
         {archive_read_support_filter_gzip, archive_read_support_filter_bzip2, archive_read_support_filter_xz,
          archive_read_support_filter_zstd, archive_read_support_format_tar, archive_read_support_format_zip,
          archive_read_support_format_7zip})
      support(get());
  }

  archive* get() const { return reader_.get(); }

  void check_opened(int status) const {
    if (status != ARCHIVE_OK)
      throw InputError(
          name_, " is not a zip, 7z or tar archive, or is cut short; give the data set's folder or archive");
  }

  void visit_all(const std::function<void(ArchiveMember)>& visit) {
    const auto text = [](const char* name) { return name != nullptr ? name : ""; };
    archive_entry* entry = nullptr;
    for (int status = 0; (status = archive_read_next_header(get(), &entry)) != ARCHIVE_EOF;) {
      if (status < ARCHIVE_WARN) fail();
      const std::string name = text(archive_entry_pathname(entry));
      if (name.empty())
        throw InputError(name_, " has a name that cannot be read; unpack it, and give the folder");
      // A member costs memory even if it is empty.
      count(512 + std::ssize(name));
      if (archive_entry_filetype(entry) == AE_IFDIR) continue;
      ArchiveMember member{name, read_member(archive_entry_size(entry)), text(archive_entry_hardlink(entry))};
      if (const char* target = archive_entry_symlink(entry))
        member.same_as = member.name.parent_path() / target;
      visit(std::move(member));
    }
  }

  void count(int64_t bytes) {
    check_room(bytes);
    unpacked_bytes_ += bytes;
  }

 private:
  [[noreturn]] void fail() const {
    const std::string cause =
        archive_error_string(get()) != nullptr ? archive_error_string(get()) : "unknown cause";
    throw InputError(name_, " is cut short or damaged (", cause.substr(0, cause.find('\n')),
                     "); get the file again");
  }

  void check_room(int64_t bytes) const {
    if (bytes > max_archive_bytes - unpacked_bytes_)
      throw InputError(name_, " holds over ", max_archive_bytes >> 30,
                       " GiB; unpack it, and give the folder");
  }

  /// It reserves no more than the archive's size, whatever the header claims, and then grows as data arrives.
  std::string read_member(int64_t claimed_bytes) {
    check_room(claimed_bytes);
    std::string contents;
    contents.reserve(std::clamp<int64_t>(claimed_bytes, 0, stored_bytes_));
    while (const la_ssize_t bytes = archive_read_data(get(), block_.data(), block_.size())) {
      if (bytes < 0) fail();
      count(bytes);
      contents.append(block_.data(), bytes);
    }
    contents.shrink_to_fit();
    return contents;
  }

  std::string name_;
  int64_t stored_bytes_;
  Utf8Names utf8_names_;
  std::unique_ptr<archive, int (*)(archive*)> reader_{archive_read_new(), archive_read_free};
  std::vector<char> block_ = std::vector<char>(block_bytes);
  int64_t unpacked_bytes_ = 0;
};

}  // namespace

void read_archive(const std::filesystem::path& path, const std::function<void(ArchiveMember)>& visit) {
  InflatedBlocks blocks{GzipFile(path)};
  ArchiveReader reader(path, blocks.file.stored_bytes());
  if (!blocks.file.is_gzipped()) {
    blocks.file.refuse_web_page();
    reader.check_opened(archive_read_open_filename(reader.get(), path.c_str(), block_bytes));
    return reader.visit_all(visit);
  }
  try {
    reader.check_opened(archive_read_open(reader.get(), &blocks, nullptr, InflatedBlocks::read, nullptr));
    reader.visit_all(visit);
  } catch (const InputError&) {
    if (blocks.fault) std::rethrow_exception(blocks.fault);
    throw;
  }
  while (const la_ssize_t bytes = blocks.next()) reader.count(bytes);
}

void read_archive(const std::string& name, std::string_view contents,
                  const std::function<void(ArchiveMember)>& visit) {
  ArchiveReader reader(name, std::ssize(contents));
  reader.check_opened(archive_read_open_memory(reader.get(), contents.data(), contents.size()));
  reader.visit_all(visit);
}

}  // namespace mantissa::data
