#include "cuda/jit.h"

#include <nvrtc.h>

#include <atomic>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "base/files.h"
#include "base/message.h"
#include "burnish/interrupt.h"
#include "cuda/libraries.h"
#include "plan/cache.h"

namespace burnish::cuda {
namespace {

std::atomic<int> newest_major = 13;

void* open_nvrtc() {
  void* library =
      newest_major >= 13 ? open_library({"libnvrtc.so.13", "libnvrtc.so.12"}) : open_library({"libnvrtc.so.12"});
  if (!library)
    fail("building for a GPU needs NVRTC {0}, which was not found: install the CUDA toolkit, or the extra burnish[{1}]",
         newest_major >= 13 ? "12 or 13" : "12", newest_major >= 13 ? "cuda13" : "cuda12");
  return library;
}

/// Marks the embedded headers that `text` includes, and those that they do.
void mark_included(std::string_view text, std::set<const EmbeddedHeader*>& included) {
  for (const EmbeddedHeader& header : embedded_headers())
    if (text.find(fmt::format("\"{}\"", header.name)) != std::string_view::npos && included.insert(&header).second)
      mark_included(header.text, included);
}

int is_interrupted(void*, void*) {
  try {
    check_interrupt();
    return 0;
  } catch (...) {
    return 1;
  }
}

struct Nvrtc {
  void* library = open_nvrtc();
  BURNISH_IMPORT(nvrtcVersion);
  BURNISH_IMPORT(nvrtcGetErrorString);
  BURNISH_IMPORT(nvrtcCreateProgram);
  BURNISH_IMPORT(nvrtcDestroyProgram);
  BURNISH_IMPORT(nvrtcCompileProgram);
  BURNISH_IMPORT(nvrtcGetProgramLogSize);
  BURNISH_IMPORT(nvrtcGetProgramLog);
  BURNISH_IMPORT(nvrtcGetCUBINSize);
  BURNISH_IMPORT(nvrtcGetCUBIN);
  /// Null before NVRTC 12.8, where a kernel that has been started is finished.
  nvrtcResult (*set_flow_callback)(nvrtcProgram, int (*)(void*, void*), void*) = nullptr;
  std::string version;
  std::vector<const char*> common_options{"--std=c++17", "--device-as-default-execution-space"};

  Nvrtc() {
    int major = 0, minor = 0;
    check(nvrtcVersion(&major, &minor));
    version = fmt::format("{}.{}", major, minor);
    if (std::pair(major, minor) >= std::pair(12, 4)) common_options.push_back("--minimal");
    if (std::pair(major, minor) >= std::pair(12, 8))
      set_flow_callback = reinterpret_cast<decltype(set_flow_callback)>(find_symbol(library, "nvrtcSetFlowCallback"));
    // Its own cache would repeat ours, and makes threads wait for each other.
    if (std::pair(major, minor) >= std::pair(12, 9)) common_options.push_back("--no-cache");
    // NVRTC asks for this by its bare name, which finds a wheel's copy only if it is already loaded.
    open_library({"libnvrtc-builtins.so." + version});
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  std::string compile(const std::string& source, const std::string& arch_option) const {
    std::vector<const char*> names, texts;
    for (const EmbeddedHeader& header : embedded_headers()) {
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    nvrtcProgram program = nullptr;
    check(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", names.size(), texts.data(), names.data()));
    const std::unique_ptr<nvrtcProgram, decltype(nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
    const auto read = [&](auto get_size, auto get) {
      size_t size = 0;
      check(get_size(program, &size));
      std::string bytes(size, '\0');
      check(get(program, bytes.data()));
      return bytes;
    };
    std::vector<const char*> options = common_options;
    options.push_back(arch_option.c_str());
    if (set_flow_callback) check(set_flow_callback(program, is_interrupted, nullptr));
    if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
      check_interrupt();
      log_message(LogLevel::debug, "this did not compile:\n{}", source);
      fail("NVRTC {} could not compile a kernel: {}", version,
           read(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
    }
    return read(nvrtcGetCUBINSize, nvrtcGetCUBIN);
  }
};

}  // namespace

const std::string& headers_digest() {
  static const std::string result = digest(join(embedded_headers(), "", std::mem_fn(&EmbeddedHeader::text)));
  return result;
}

void limit_compiler_version(int major) { newest_major = major; }

std::string compile(const std::string& source, int arch) {
  static const Nvrtc nvrtc;
  const std::string arch_option = fmt::format("--gpu-architecture=sm_{}{}", arch, arch == 90 ? "a" : "");
  std::set<const EmbeddedHeader*> included;
  mark_included(source, included);
  const std::string headers = join(included, "", std::mem_fn(&EmbeddedHeader::text));
  const std::string key = fmt::format("{} {} {}\n{}", nvrtc.version, arch_option, digest(headers), source);
  const plan::DiskCache cache("kernels");
  if (auto cubin = cache.get(key)) return *std::move(cubin);
  std::string cubin = nvrtc.compile(source, arch_option);
  cache.put(key, cubin);
  return cubin;
}

}  // namespace burnish::cuda
