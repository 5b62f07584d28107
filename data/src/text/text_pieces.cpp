#include "text/text_pieces.h"

#include <utility>

#include "unicode.h"

namespace mantissa::data {

std::string_view PieceReader::next() {
  constexpr size_t piece_bytes = 1 << 18, longest_character = 4;
  lines_before_ += std::count(buffer_.data(), buffer_.data() + given_, '\n');
  const size_t kept = buffer_.erase(0, given_).size();
  buffer_.resize(kept + piece_bytes);
  const size_t count = file_.read_some(buffer_.data() + kept, piece_bytes);
  buffer_.resize(kept + count);
  if (!std::exchange(has_begun_, true)) check_start();

  if (const size_t place = buffer_.find('\0'); place != std::string::npos)
    refuse(place, "a NUL byte, as a binary or UTF-16 file does");
  given_ = valid_utf8_bytes(buffer_);
  if (buffer_.size() - given_ >= (count == piece_bytes ? longest_character : 1))
    refuse(given_, "bytes that make no character");
  return {buffer_.data(), given_};
}

void PieceReader::check_start() {
  if (buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF"))
    throw InputError(file_.path(), " is UTF-16 text; save it as UTF-8");
  if (buffer_.starts_with(byte_order_mark)) buffer_.erase(0, byte_order_mark.size());
  if (buffer_.empty()) throw InputError(file_.path(), " is empty");
  refuse_lfs_pointer(file_.path(), buffer_);
}

void PieceReader::refuse(size_t place, std::string_view cause) const {
  const int64_t line = lines_before_ + std::count(buffer_.data(), buffer_.data() + place, '\n') + 1;
  throw InputError(file_.path(), " is not UTF-8 text: line ", line, " has ", cause, "; save it as UTF-8");
}

}  // namespace mantissa::data
