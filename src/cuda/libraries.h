// NVIDIA's libraries are loaded on demand, so that one build runs on machines without them.
#pragma once

#include <initializer_list>
#include <string>

namespace burnish::cuda {

/// The first of `sonames` that is already loaded, or else in a directory given to `add_library_directory`, or else in
/// one that BURNISH_LIBRARY_PATH lists, on the system's path, or where the build found it. Null if there is none. It
/// stays loaded.
void* open_library(std::initializer_list<std::string> sonames);

/// Throws if the library lacks the symbol.
void* find_symbol(void* library, const char* name);

}  // namespace burnish::cuda

#define BURNISH_QUOTE(name) #name
/// Declares a member that points to the function `name` of a member `library`. NVIDIA's headers turn some names into
/// versioned ones with macros, which apply here too.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator
#define BURNISH_IMPORT(name) \
  decltype(&::name) name =   \
      reinterpret_cast<decltype(&::name)>(::burnish::cuda::find_symbol(library, BURNISH_QUOTE(name)))
// NOLINTEND(bugprone-macro-parentheses)
