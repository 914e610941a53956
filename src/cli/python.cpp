// The commands that run on Ray live in the Python package. This finds an interpreter, and becomes it.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "commands.h"
#include "messages.h"

namespace burnish::cli {
namespace {

namespace fs = std::filesystem;

/// With -c, the working folder leads Python's path, and a checkout named burnish there would pass for the package.
constexpr const char* kProgram = R"(import sys
sys.path = [folder for folder in sys.path if folder]
try:
    from burnish.serve.__main__ import main
except ImportError as error:
    sys.exit(f"burnish: error: 'burnish {sys.argv[1]}' needs Burnish's Python package, which {sys.executable} cannot "
             f"import ({error}); run pip install '.[serve]' in Burnish's sources, or name another Python in "
             "BURNISH_PYTHON")
main())";

void put_first_on_python_path(const fs::path& folder) {
  const char* rest = std::getenv("PYTHONPATH");
  setenv("PYTHONPATH", (rest && *rest ? folder.string() + ":" + rest : folder.string()).c_str(), 1);
}

}  // namespace

void hand_over_to_python(const std::vector<std::string>& words) {
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path(), root = bin.parent_path();
  // A build folder has the package beside its programs, and the checkout above it has the environment.
  const bool in_build_folder = fs::exists(root / "python/burnish/serve");
  if (in_build_folder) put_first_on_python_path(root / "python");
  const fs::path own = in_build_folder ? root.parent_path() / ".venv/bin/python3" : bin / "python3";
  std::string python = fs::exists(own) ? own.string() : "python3";
  if (const char* chosen = std::getenv("BURNISH_PYTHON"); chosen && *chosen) python = chosen;

  std::vector<const char*> arguments{python.c_str(), "-c", kProgram};
  for (const std::string& word : words) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);
  execvp(python.c_str(), const_cast<char**>(arguments.data()));
  fail("'burnish {}' needs Python, but {} cannot be run: {}; name one that has burnish[serve] in BURNISH_PYTHON",
       words[0], python, std::strerror(errno));
}

}  // namespace burnish::cli
