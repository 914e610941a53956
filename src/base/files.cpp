#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "base/message.h"
#include "burnish/files.h"
#include "burnish/interrupt.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace burnish {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail_with_errno(std::string_view action, const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} '{}': {}", action, path.string(), reason);
}

/// Files are read and written this much at a time, so that Ctrl-C need not wait for the whole.
constexpr size_t kPieceBytes = 16 << 20;

/// Leaves the reason for a failure in errno.
bool write_all(std::FILE* file, std::span<const std::string_view> parts, bool durable) {
  const auto flush = [&] { return std::fflush(file) == 0 && (!durable || fsync(fileno(file)) == 0); };
  size_t unflushed = 0;
  for (const std::string_view part : parts)
    for (size_t done = 0; done < part.size(); done += kPieceBytes) {
      check_interrupt();
      const std::string_view piece = part.substr(done, kPieceBytes);
      if (std::fwrite(piece.data(), 1, piece.size(), file) != piece.size()) return false;
      unflushed += piece.size();
      if (unflushed < 4 * kPieceBytes) continue;
      if (!flush()) return false;
      unflushed = 0;
    }
  return flush();
}

/// Makes a rename in `folder` outlast a power cut, and leaves the reason for a failure in errno. A folder that may be
/// written but not read cannot be synced, nor can any on some file systems.
bool sync_folder(const fs::path& folder) {
  const int descriptor = open((folder / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return errno == EACCES;
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  errno = error;
  return error == 0 || error == EINVAL;
}

/// A new file that takes another's place once it is whole. Until then it has no name where the file system allows
/// that, so that not even a kill leaves it behind.
class Draft {
 public:
  explicit Draft(const fs::path& folder) {
    std::random_device random;
    name_ = folder / fmt::format(".burnish-{:08x}{:08x}.tmp", random(), random());
    const int unnamed =
        access(kDescriptors, X_OK) == 0 ? open((folder / ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    file_.reset(unnamed >= 0 ? fdopen(unnamed, "wb") : std::fopen(name_.c_str(), "wbxe"));
    has_name_ = file_ && unnamed < 0;
  }
  ~Draft() {
    if (has_name_) unlink(name_.c_str());
  }
  Draft(const Draft&) = delete;

  /// Null if it could not be made. This and `replace` leave the reason for a failure in errno.
  std::FILE* file() const { return file_.get(); }

  bool replace(const fs::path& target) {
    const std::string link = fmt::format("{}/{}", kDescriptors, fileno(file()));
    has_name_ = has_name_ || linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!has_name_ || std::fclose(file_.release()) != 0 || std::rename(name_.c_str(), target.c_str()) != 0)
      return false;
    has_name_ = false;
    return true;
  }

 private:
  static constexpr const char* kDescriptors = "/proc/self/fd";

  fs::path name_;
  File file_;
  bool has_name_ = false;
};

}  // namespace

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_with_errno("read", path);
  // One byte more than the size shows that the end was reached. A pipe has no size, so there the buffer grows.
  std::string bytes;
  bytes.reserve(status.st_size + 1);
  size_t size = 0;
  while (size == bytes.size()) {
    check_interrupt();
    bytes.resize(size + std::min(kPieceBytes, size < bytes.capacity() ? bytes.capacity() - size : size + BUFSIZ));
    size += std::fread(bytes.data() + size, 1, bytes.size() - size, file.get());
  }
  if (std::ferror(file.get())) fail_with_errno("read", path);
  bytes.resize(size);
  return bytes;
}

void write_file_atomically(const fs::path& path, std::span<const std::string_view> parts, bool durable) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // Renaming would replace a device or a pipe rather than write to it.
    const File file(std::fopen(path.c_str(), "wbe"));
    if (!file || !write_all(file.get(), parts, false)) fail_with_errno("write", path);
    return;
  }
  // A symbolic link stays one, and the file that it names is replaced.
  std::error_code error;
  const fs::path target = exists ? fs::canonical(path, error) : path;
  if (error) fail("cannot write '{}': {}", path.string(), error.message());

  Draft draft(target.parent_path());
  if (!draft.file()) fail_with_errno("write", path);
  if (exists) fchmod(fileno(draft.file()), old.st_mode & ACCESSPERMS);
  if (!write_all(draft.file(), parts, durable) || !draft.replace(target)) fail_with_errno("write", path);
  if (durable && !sync_folder(target.parent_path())) fail_with_errno("sync the folder of", path);
}

void write_file(const fs::path& path, std::string_view bytes) { write_file_atomically(path, {&bytes, 1}); }

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace burnish
