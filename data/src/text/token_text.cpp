#include "mantissa/data/token_text.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "text/text_pieces.h"
#include "text/unknown_character.h"

#include "mantissa/data/checksum.h"

namespace mantissa::data {

/// Tokens on the disk. The file has no name, so it is gone however the process ends.
class TokenFile {
 public:
  explicit TokenFile(int64_t vocabulary_size) : is_narrow_(vocabulary_size <= 1 << 16) {
    const char* chosen = std::getenv("TMPDIR");
    folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
    std::string name = folder_ + "/mantissa-tokens-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) fail_to_write();
    unlink(name.c_str());
  }
  ~TokenFile() { close(descriptor_); }
  TokenFile(const TokenFile&) = delete;
  TokenFile& operator=(const TokenFile&) = delete;

  int64_t size() const { return size_; }
  void append(const Tokens& tokens) {
    is_narrow_ ? append_as<uint16_t>(tokens) : append_as<uint32_t>(tokens);
  }
  Tokens read(int64_t first, int64_t count) const {
    return is_narrow_ ? read_as<uint16_t>(first, count) : read_as<uint32_t>(first, count);
  }

 private:
  template <class Stored>
  void append_as(const Tokens& tokens) {
    for (const int64_t token : tokens) {
      if (token < 0 || token > std::numeric_limits<Stored>::max())
        throw Error("TokenText: the token ", token, " is out of range");
    }
    const std::vector<Stored> stored(tokens.begin(), tokens.end());
    for (auto rest = std::as_bytes(std::span(stored)); !rest.empty();) {
      const ssize_t count = write(descriptor_, rest.data(), rest.size());
      if (count < 0 && errno != EINTR) fail_to_write();
      rest = rest.subspan(std::max<ssize_t>(count, 0));
    }
    size_ += std::ssize(tokens);
  }

  template <class Stored>
  Tokens read_as(int64_t first, int64_t count) const {
    std::vector<Stored> stored(count);
    const int64_t end = (first + count) * int64_t{sizeof(Stored)};
    for (auto rest = std::as_writable_bytes(std::span(stored)); !rest.empty();) {
      const ssize_t got = pread(descriptor_, rest.data(), rest.size(), end - std::ssize(rest));
      if (got == 0 || (got < 0 && errno != EINTR))
        throw Error("cannot read a text's tokens back from ", folder_, ": ",
                    std::strerror(got < 0 ? errno : EIO));
      rest = rest.subspan(std::max<ssize_t>(got, 0));
    }
    return {stored.begin(), stored.end()};
  }

  [[noreturn]] void fail_to_write() const {
    throw InputError("cannot keep a text's tokens in ", folder_, ": ", std::strerror(errno),
                     "; set TMPDIR to a folder with room for ", is_narrow_ ? 2 : 4, " bytes a token");
  }

  bool is_narrow_;
  std::string folder_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

namespace {

std::shared_ptr<const TokenFile> token_file_of(const Tokens& tokens) {
  const int64_t largest = tokens.empty() ? 0 : std::ranges::max(tokens);
  auto file = std::make_shared<TokenFile>(std::min(largest, max_elements) + 1);
  file->append(tokens);
  return file;
}

}  // namespace

TokenText::TokenText(const Tokens& tokens) : TokenText(token_file_of(tokens)) {}

TokenText::TokenText(std::shared_ptr<const TokenFile> file) : file_(std::move(file)), size_(file_->size()) {}

TokenText TokenText::slice(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > size_)
    throw Error("TokenText: there are no tokens from ", begin, " to ", end, " in a text of ", size_);
  TokenText part = *this;
  part.first_ += begin;
  part.size_ = end - begin;
  return part;
}

Tokens TokenText::read(int64_t begin, int64_t end) const {
  const TokenText part = slice(begin, end);
  return file_->read(part.first_, part.size_);
}

std::string TokenText::checksum() const {
  constexpr int64_t tokens_at_once = 1 << 16;
  Checksum sum;
  for (int64_t begin = 0; begin < size_; begin += tokens_at_once) {
    const Tokens tokens = read(begin, std::min(begin + tokens_at_once, size_));
    sum.add(std::string_view(reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(int64_t)));
  }
  return sum.text();
}

TokenText tokenize_file(const std::filesystem::path& path, const Tokenizer& tokenizer) try {
  PieceReader reader(path);
  auto file = std::make_shared<TokenFile>(tokenizer.size());
  tokenizer.encode_pieces([&] { return reader.next(); }, [&](const Tokens& tokens) { file->append(tokens); });
  return TokenText(std::move(file));
} catch (const UnknownCharacter& error) {
  throw InputError("cannot tokenise ", path, ": ", error.what());
}

}  // namespace mantissa::data
