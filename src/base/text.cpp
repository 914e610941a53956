#include "base/files.h"
#include "base/message.h"
#include "burnish/files.h"

namespace burnish {

std::string read_text(const std::filesystem::path& path) {
  std::string text = read_file(path);
  if (text.find('\0') != text.npos) fail("cannot read '{}': it is not UTF-8 text; save it as UTF-8", path.string());
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) text.erase(0, mark.size());
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i)
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i] == '\r' ? '\n' : text[i];
  text.resize(kept);
  return text;
}

}  // namespace burnish
