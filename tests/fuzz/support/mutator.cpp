// Mutates protobuf messages a field at a time, so that they go on parsing. It reads only the wire format, and so needs
// no schema: a field holds a message if it parses as one.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <span>
#include <string>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);  // NOLINT(readability-identifier-naming)

namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

constexpr size_t kDeepest = 12;
constexpr std::string_view kDigits = "0123456789";

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

/// A field, by its position in each message on the way to it, and by their numbers.
struct Place {
  std::vector<int> positions, numbers;
  /// Its encoding as a message of one field.
  std::string encoded;
  /// Set if it holds text.
  std::string text;
};

void find_places(const std::string& bytes, const Place& outer, std::vector<Place>& places) {
  UnknownFieldSet fields;
  if (outer.numbers.size() > kDeepest || !fields.ParseFromString(bytes)) return;
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& field = fields.field(i);
    const bool has_bytes = field.type() == UnknownField::TYPE_LENGTH_DELIMITED;
    Place place{outer.positions, outer.numbers};
    place.positions.push_back(i);
    place.numbers.push_back(field.number());
    UnknownFieldSet alone;
    alone.AddField(field);
    alone.SerializeToString(&place.encoded);
    if (has_bytes && is_text(field.length_delimited())) place.text = field.length_delimited();
    if (has_bytes && place.text.empty()) find_places(field.length_delimited(), place, places);
    // A long text is as many chances to go wrong as a message of that length.
    places.insert(places.end(), 1 + std::min<size_t>(place.text.size() / 16, 32), place);
  }
}

std::vector<Place> places_in(const std::string& bytes) {
  std::vector<Place> places;
  find_places(bytes, {}, places);
  return places;
}

using Edit = std::function<void(UnknownFieldSet& fields, int position)>;

void edit_at(std::string& bytes, std::span<const int> positions, const Edit& edit) {
  UnknownFieldSet fields;
  fields.ParseFromString(bytes);
  if (positions.size() == 1) {
    edit(fields, positions[0]);
  } else {
    edit_at(*fields.mutable_field(positions[0])->mutable_length_delimited(), positions.subspan(1), edit);
  }
  fields.SerializeToString(&bytes);
}

/// Puts the fields of `encoded` at `position`, in place of `removed` others.
void splice(UnknownFieldSet& fields, int position, int removed, const std::string& encoded) {
  UnknownFieldSet result;
  result.ParseFromString(encoded);
  UnknownFieldSet before;
  for (int i = 0; i < position; ++i) before.AddField(fields.field(i));
  before.MergeFrom(result);
  for (int i = position + removed; i < fields.field_count(); ++i) before.AddField(fields.field(i));
  fields.Swap(&before);
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool one_in(size_t count) { return below(count) == 0; }

  /// False if `bytes` is no message.
  bool mutate(std::string& bytes) {
    const std::vector<Place> places = places_in(bytes);
    if (places.empty()) return false;
    const Place& place = any(places);
    if (one_in(5)) return graft(bytes, place, places);
    edit_at(bytes, place.positions, [&](UnknownFieldSet& fields, int position) {
      UnknownField& field = *fields.mutable_field(position);
      const bool is_message = field.type() == UnknownField::TYPE_LENGTH_DELIMITED && place.text.empty();
      if (one_in(is_message ? 3 : 8)) return fields.DeleteSubrange(position, 1);
      if (field.type() == UnknownField::TYPE_VARINT) field.set_varint(integer(static_cast<int64_t>(field.varint())));
      if (field.type() == UnknownField::TYPE_FIXED32) field.set_fixed32(std::bit_cast<uint32_t>(real()));
      if (field.type() == UnknownField::TYPE_FIXED64) field.set_fixed64(std::bit_cast<uint64_t>(double{real()}));
      if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED) change(*field.mutable_length_delimited(), places);
    });
    return true;
  }

  bool cross(std::string& bytes, const std::string& other) {
    const std::vector<Place> places = places_in(bytes);
    return !places.empty() && graft(bytes, any(places), places_in(other));
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  template <class Items>
  const typename Items::value_type& any(const Items& items) {
    return items[below(items.size())];
  }

  int64_t integer(int64_t old) {
    const auto step = static_cast<int64_t>(below(5)) - 2;
    if (one_in(3)) return static_cast<int64_t>(static_cast<uint64_t>(old) + step);
    if (one_in(2)) return static_cast<int64_t>(below(12)) - 3;
    const uint64_t power = uint64_t{1} << any(std::array{4, 8, 12, 16, 20, 24, 30, 31, 32, 40, 47, 62, 63, 63});
    return static_cast<int64_t>((one_in(4) ? 0 - power : power) + step / 2);
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    const float size = any(std::array{0.0F, 0.5F, 1.0F, 3.0F, 1e-3F, 1e4F, 1e9F, 1e19F, Limits::denorm_min(),
                                      Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
    return one_in(3) ? -size : size;
  }

  /// Replaces the field at `place` with one of the same kind, or adds one that could lie beside it.
  bool graft(std::string& bytes, const Place& place, const std::vector<Place>& donors) {
    const bool replaces = one_in(2);
    std::vector<const Place*> fitting;
    for (const Place& donor : donors)
      if (donor.numbers.size() == place.numbers.size() &&
          std::equal(place.numbers.begin(), place.numbers.end() - (replaces ? 0 : 1), donor.numbers.begin()))
        fitting.push_back(&donor);
    if (fitting.empty()) return false;
    edit_at(bytes, place.positions, [&](UnknownFieldSet& fields, int position) {
      splice(fields, position, replaces ? 1 : 0, any(fitting)->encoded);
    });
    return true;
  }

  template <class T>
  void overwrite(std::string& bytes, T value) {
    if (bytes.size() >= sizeof value)
      std::memcpy(&bytes[below(bytes.size() / sizeof value) * sizeof value], &value, sizeof value);
  }

  /// False if the text has none.
  bool change_number(std::string& text) {
    const size_t digit = text.find_first_of(kDigits, below(text.size()));
    if (digit == std::string::npos) return false;
    const size_t start = text.find_last_not_of(kDigits, digit) + 1;
    const size_t end = std::min(text.find_first_not_of(kDigits, digit), text.size());
    text.replace(start, end - start, std::to_string(integer(std::strtoll(&text[start], nullptr, 10))));
    return true;
  }

  /// As one of a packed list of integers.
  void change_varint(std::string& bytes) {
    std::array<uint8_t, 10> encoded{};
    uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(integer(0), encoded.data());
    bytes.replace(below(bytes.size()), below(2), std::string(encoded.data(), end));
  }

  void change(std::string& bytes, const std::vector<Place>& places) {
    if (!bytes.empty() && !one_in(4)) {
      if (!is_text(bytes)) {
        if (bytes.size() % sizeof(float) != 0 || one_in(6)) return change_varint(bytes);
        return bytes.size() % sizeof(int64_t) == 0 && !one_in(3) ? overwrite(bytes, integer(0))
                                                                 : overwrite(bytes, real());
      }
      if (change_number(bytes)) return;
      // Another name, which joins the graph up another way.
      for (int tries = 0; tries < 8; ++tries)
        if (const std::string& text = any(places).text; !text.empty()) return void(bytes = text);
    }
    const size_t size = bytes.size();
    bytes.resize(size + 32);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

  std::mt19937_64 random_;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Mutator mutator(seed);
  std::string bytes(data, data + size);
  if (mutator.one_in(16) || !mutator.mutate(bytes) || bytes.size() > room) return LLVMFuzzerMutate(data, size, room);
  return bytes.copy(reinterpret_cast<char*>(data), room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                            size_t second_size, uint8_t* result, size_t room, unsigned seed) {
  std::string bytes(first, first + first_size);
  if (!Mutator(seed).cross(bytes, {second, second + second_size}) || bytes.size() > room) return 0;
  return bytes.copy(reinterpret_cast<char*>(result), room);
}
// NOLINTEND(readability-identifier-naming)
