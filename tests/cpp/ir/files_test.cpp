#include "base/files.h"

#include "support/errors.h"
#include "support/temp_folder.h"

namespace burnish::testing {
namespace {

namespace fs = std::filesystem;

class Files : public ::testing::Test {
 protected:
  static void write(const fs::path& path, std::vector<std::string_view> parts) { write_file_atomically(path, parts); }

  const TempFolder temporary;
  const fs::path& folder = temporary.path;
};

TEST_F(Files, AreReplacedWholeWithNothingLeftOver) {
  write(folder / "a", {"a longer, older text"});
  fs::permissions(folder / "a", fs::perms::owner_all);
  write(folder / "a", {"one", "", std::string_view("\0two", 4)});
  EXPECT_EQ(read_file(folder / "a"), std::string("one\0two", 7));
  EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms::owner_all);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, AreWrittenThroughLinks) {
  write(folder / "a", {"old"});
  fs::create_symlink("a", folder / "link");
  write(folder / "link", {"new"});
  EXPECT_EQ(read_file(folder / "a"), "new");
}

TEST_F(Files, FailuresNameThePathAndTheReason) {
  EXPECT_ERROR(read_file(folder / "absent"), "absent': No such file");
  EXPECT_ERROR(read_file(folder), "Is a directory");
  EXPECT_ERROR(write(folder / "absent/a", {"x"}), "absent/a': No such file");
  EXPECT_ERROR(write(folder, {"x"}), "Is a directory");
}

TEST(Digest, IsXxh128) { EXPECT_EQ(digest(""), "99aa06d3014798d86001c324468d497f"); }

}  // namespace
}  // namespace burnish::testing
