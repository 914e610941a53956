// Reads .wts files: the number of tensors, and then a line for each with its name, count and float32 bits in hex.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <optional>

#include "base/files.h"
#include "base/message.h"
#include "burnish/interrupt.h"
#include "burnish/weights.h"

namespace burnish {
namespace {

constexpr size_t kDigits = 8;

constexpr bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\v' || c == '\f'; }
constexpr bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// Each hex digit's value, and -1 for any other character.
constexpr std::array<int8_t, 256> kHexValues = [] {
  std::array<int8_t, 256> values{};
  values.fill(-1);
  for (int8_t i = 0; i < 16; ++i) values["0123456789abcdef"[i]] = values["0123456789ABCDEF"[i]] = i;
  return values;
}();

template <class T>
std::optional<T> parse_number(std::string_view word, int base) {
  T value{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value, base);
  return error == std::errc() && end == word.end() ? std::optional(value) : std::nullopt;
}

/// Short and printable, since it may come from a binary file.
std::string excerpt(std::string_view word) {
  std::string text(word.substr(0, 24));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return word.size() > text.size() ? text + "..." : text;
}

/// The words of a text, line by line, without comments.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  int64_t line() const { return line_; }
  size_t bytes_left() const { return rest_.size(); }

  /// Empty at the end of the line.
  std::string_view next() {
    take_while(is_blank);
    if (rest_.starts_with('#')) take_while([](char c) { return !is_line_end(c); });
    return take_while([](char c) { return !is_blank(c) && !is_line_end(c); });
  }

  /// The first word of the next line that has one. Empty at the end of the text.
  std::string_view first_of_line() {
    for (;; ++line_) {
      if (const std::string_view word = next(); !word.empty() || rest_.empty()) return word;
      rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    }
  }

  /// Reads values for as long as they are eight hex digits between single spaces, as nearly all are. Gives how many.
  int64_t read_regular(float* values, int64_t most) {
    const char* next = rest_.data();
    most = std::min<int64_t>(most, (std::ssize(rest_) - 1) / static_cast<int64_t>(kDigits + 1));
    int64_t count = 0;
    for (; count < most && next[0] == ' ' && next[kDigits + 1] == ' '; ++count, next += kDigits + 1) {
      int64_t bits = 0;  // Any -1 makes it negative.
#pragma GCC unroll 8
      for (size_t i = 1; i <= kDigits; ++i) bits = bits << 4 | kHexValues[static_cast<unsigned char>(next[i])];
      if (bits < 0) break;
      values[count] = std::bit_cast<float>(static_cast<uint32_t>(bits));
    }
    rest_.remove_prefix(next - rest_.data());
    return count;
  }

 private:
  template <class Test>
  std::string_view take_while(const Test& test) {
    const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, test));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
  int64_t line_ = 1;
};

class Reader {
 public:
  explicit Reader(std::string_view text) : words_(text) {}

  int64_t line() const { return words_.line(); }

  /// Gives the number of tensors that the file declares.
  int64_t read_header() {
    const std::string_view word = words_.first_of_line();
    const int64_t count = parse_number<int64_t>(word, 10).value_or(-1);
    if (count < 0) {
      fail("a .wts file starts with the number of tensors, but this one {}",
           word.empty() ? "is empty" : fmt::format("starts with '{}'", excerpt(word)));
    }
    if (const std::string_view more = words_.next(); !more.empty()) {
      fail("the number of tensors must be alone on its line, but '{}' follows it", excerpt(more));
    }
    return count;
  }

  /// False at the end of the file.
  bool read_tensor(Weights& weights) {
    const std::string name(words_.first_of_line());
    if (name.empty()) return false;
    const auto [first, is_new] = weights.lines.emplace(name, line());
    if (!is_new) fail("'{}' is repeated from line {}", name, first->second);
    const std::string_view word = words_.next();
    const int64_t count = parse_number<int64_t>(word, 10).value_or(-1);
    if (count < 0) fail("the count of '{}' must be a whole number of 0 or more, but is '{}'", name, excerpt(word));
    weights.tensors.emplace(name, read_values(name, count));
    return true;
  }

 private:
  Tensor read_values(const std::string& name, int64_t count) {
    // A value takes two bytes or more, so a wild count claims no more memory than the file could fill.
    const int64_t room = std::min<int64_t>(count, words_.bytes_left() / 2);
    Tensor tensor(DType::f32, {room});
    auto* values = tensor.data<float>();
    int64_t found = 0;
    for (;; ++found) {
      if (found < room) found += words_.read_regular(values + found, room - found);
      const std::string_view word = words_.next();
      if (word.empty()) break;
      if (found < room) values[found] = parse_value(word, name, found);
    }
    if (found != count) fail("'{}' declares {} values, but its line has {}", name, count, found);
    return tensor;
  }

  float parse_value(std::string_view word, const std::string& name, int64_t index) {
    const std::string_view digits = word.substr(word.starts_with("0x") || word.starts_with("0X") ? 2 : 0);
    const std::optional<uint32_t> bits = parse_number<uint32_t>(digits, 16);
    if (!bits || digits.size() > kDigits) {
      fail("value {} of '{}' is '{}', but must be a float32's bits in hex, such as 3f800000 for 1.0", index + 1, name,
           excerpt(word));
    }
    if (digits.size() < kDigits) {
      // The front of a value would read as a tiny number.
      if (!unpadded_ && *bits != 0 && words_.bytes_left() == 0) {
        fail("the file is cut short in value {} of '{}', '{}'; if that is whole, end the line", index + 1, name, word);
      }
      unpadded_ = true;
    }
    return std::bit_cast<float>(*bits);
  }

  Words words_;
  /// Whether the writer has been seen to leave out leading zeros.
  bool unpadded_ = false;
};

}  // namespace

Weights read_wts(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  std::string_view text = bytes;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail("'{}' is UTF-16 text; save it as UTF-8", path.string());
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);

  Weights weights{.file = path};
  Reader reader(text);
  const auto place = [&] { return fmt::format("'{}' line {}", path.string(), reader.line()); };
  const int64_t declared = naming_errors(place, [&] { return reader.read_header(); });
  const std::string header = place();
  naming_errors(place, [&] {
    while (reader.read_tensor(weights)) check_interrupt();
  });
  if (std::ssize(weights.tensors) != declared) {
    fail("{}: it declares {} tensors, but the file has {}", header, declared, weights.tensors.size());
  }
  return weights;
}

}  // namespace burnish
