#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"
#include "burnish/files.h"
#include "fixtures.h"

namespace {
thread_local std::string synced;
}

/// Stands in for the C library's, to see what is synced.
extern "C" int fsync(int fd) {
  struct stat status{};
  fstat(fd, &status);
  synced += S_ISDIR(status.st_mode) ? "folder " : "file ";
  return static_cast<int>(syscall(SYS_fsync, fd));
}

namespace burnish::testing {
namespace {

TEST(Saving, SyncsTheFileAndThenItsFolderUnlessItIsACache) {
  const TempFolder folder;
  synced.clear();
  write_file_atomically(folder.path / "entry", {}, /*durable=*/false);
  EXPECT_EQ(synced, "");
  write_file(folder.path / "saved", "bytes");
  EXPECT_EQ(synced, "file folder ");
}

}  // namespace
}  // namespace burnish::testing
