#include "engine/file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <cstddef>
#include <cstring>
#include <fstream>

#include "base/files.h"
#include "base/message.h"
#include "ir/ops/custom.h"

namespace burnish {
namespace engine {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

constexpr std::string_view kMagic = "\211BURNISH";

/// The same in every format version, so that a newer file can be told from a damaged one.
struct Preamble {
  char magic[8];
  uint64_t version, header_bytes, file_bytes;
  /// Of everything after the preamble.
  uint64_t body_checksum;
  /// Of the four numbers above.
  uint64_t checksum;

  uint64_t expected_checksum() const {
    return XXH3_64bits(bytes().data() + sizeof magic, offsetof(Preamble, checksum) - sizeof magic);
  }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof(Preamble)}; }
};
static_assert(sizeof(Preamble) == 48);

/// Fills in `preamble`, and gives the pieces of the file in order.
std::vector<std::string_view> lay_out(const Encoded& encoded, uint64_t version, Preamble& preamble) {
  std::vector<std::string_view> pieces = {preamble.bytes(), encoded.header,
                                          padding(sizeof preamble + encoded.header.size())};
  pieces.insert(pieces.end(), encoded.weights.begin(), encoded.weights.end());

  preamble = {.version = version, .header_bytes = encoded.header.size(), .file_bytes = sizeof preamble};
  kMagic.copy(preamble.magic, kMagic.size());
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
    preamble.file_bytes += piece.size();
  }
  preamble.body_checksum = XXH3_64bits_digest(&state);
  preamble.checksum = preamble.expected_checksum();
  return pieces;
}

/// With zeros for what `bytes` is too short to hold.
Preamble preamble_of(std::string_view bytes) {
  Preamble preamble{};
  bytes.copy(reinterpret_cast<char*>(&preamble), sizeof preamble);
  return preamble;
}

/// Also true of an engine that is cut short within the magic, or whose magic alone is damaged.
bool starts_as_engine(std::string_view bytes) {
  const Preamble preamble = preamble_of(bytes);
  return !bytes.empty() &&
         (kMagic.starts_with(bytes.substr(0, kMagic.size())) || preamble.checksum == preamble.expected_checksum());
}

bool starts_as_tensorrt_plan(std::string_view bytes) {
  // Ultralytics puts a 32-bit length and that much JSON in front of the plan.
  if (uint32_t length = 0; bytes.size() > sizeof length && bytes[sizeof length] == '{') {
    std::memcpy(&length, bytes.data(), sizeof length);
    if (length < bytes.size() - sizeof length) bytes.remove_prefix(sizeof length + length);
  }
  return bytes.starts_with("ftrt") || bytes.starts_with("ptrt");
}

/// A ModelProto starts with field 1, its small `ir_version`, and then a later field.
bool starts_as_onnx(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == 0x08 && bytes[1] > 0 && bytes[1] < 64 && bytes[2] >= 0x10;
}

/// The preamble of a whole, undamaged file that this release can read. `source` is what errors call it.
Preamble check_file(std::string_view bytes, std::string_view source) {
  if (bytes.empty()) fail("{} is empty", source);
  if (!starts_as_engine(bytes)) {
    if (starts_as_tensorrt_plan(bytes))
      fail("{} is a TensorRT plan, which only TensorRT can run; build a Burnish engine from the original model",
           source);
    if (starts_as_onnx(bytes))
      fail("{} looks like an ONNX model, not an engine; build an engine from it first", source);
    fail("{} is not a Burnish engine", source);
  }
  if (bytes.size() < sizeof(Preamble)) fail("{} is cut short: it has only {} bytes", source, bytes.size());
  const Preamble preamble = preamble_of(bytes);
  if (!bytes.starts_with(kMagic) || preamble.checksum != preamble.expected_checksum())
    fail("{} is damaged: its first bytes do not match their checksum", source);
  if (preamble.version > kFormatVersion)
    fail("{} has format version {}, but Burnish {} reads only up to {}; upgrade Burnish, or build the engine again",
         source, preamble.version, BURNISH_VERSION, kFormatVersion);
  if (bytes.size() < preamble.file_bytes)
    fail("{} is cut short: it has {} of its {} bytes", source, bytes.size(), preamble.file_bytes);
  if (bytes.size() > preamble.file_bytes)
    fail("{} is damaged: it has {} bytes, not {}", source, bytes.size(), preamble.file_bytes);
  const std::string_view body = bytes.substr(sizeof preamble);
  if (XXH3_64bits(body.data(), body.size()) != preamble.body_checksum || preamble.header_bytes > body.size())
    fail("{} is damaged: its contents do not match their checksum", source);
  return preamble;
}

Program read_program(std::string contents, std::string_view source) {
  const auto owner = std::make_shared<std::string>(std::move(contents));
  const std::string_view bytes = *owner;
  const Preamble preamble = check_file(bytes, source);
  const size_t header_end = sizeof preamble + preamble.header_bytes;
  const size_t weights_start = std::min(header_end + padding(header_end).size(), bytes.size());
  try {
    return decode(bytes.substr(sizeof preamble, preamble.header_bytes), bytes.substr(weights_start), owner);
  } catch (const ir::UnregisteredOperator& error) {
    fail("cannot load {}: {}", source, error.what());
  } catch (const Error& error) {
    fail("{} is not a valid engine: {}", source, error.what());
  }
}

}  // namespace

std::string frame(const Encoded& encoded, uint64_t version) {
  Preamble preamble{};
  const std::vector<std::string_view> pieces = lay_out(encoded, version, preamble);
  std::string bytes;
  bytes.reserve(preamble.file_bytes);
  for (const std::string_view piece : pieces) bytes += piece;
  return bytes;
}

void save_program(const Program& program, const std::filesystem::path& path) {
  const Encoded encoded = encode(program);
  Preamble preamble{};
  write_file_atomically(path, lay_out(encoded, kFormatVersion, preamble));
}

Program load_program(const std::filesystem::path& path) {
  return read_program(read_file(path), "'" + path.string() + "'");
}

Program deserialize_program(std::string_view bytes) { return read_program(std::string(bytes), "the data"); }

}  // namespace engine

bool is_engine_file(const std::filesystem::path& path) {
  // Reading from a pipe would take the bytes away from whoever opens it next.
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(size_t{1} << 16, '\0');
  std::ifstream file(path, std::ios::binary);
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  return engine::starts_as_engine(start) || engine::starts_as_tensorrt_plan(start);
}

}  // namespace burnish
