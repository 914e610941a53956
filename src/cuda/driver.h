// The CUDA driver, loaded on demand.
#pragma once

#include <cuda.h>

#include <memory>
#include <type_traits>

#include "cuda/libraries.h"

namespace burnish::cuda {

/// Only entry points that CUDA 12.0 has, whichever headers this is built with.
struct Driver {
  void* library;
  BURNISH_IMPORT(cuInit);
  BURNISH_IMPORT(cuDriverGetVersion);
  BURNISH_IMPORT(cuGetErrorString);
  BURNISH_IMPORT(cuDeviceGetCount);
  BURNISH_IMPORT(cuDeviceGet);
  BURNISH_IMPORT(cuDeviceGetName);
  BURNISH_IMPORT(cuDeviceGetAttribute);
  BURNISH_IMPORT(cuDevicePrimaryCtxRetain);
  BURNISH_IMPORT(cuCtxGetCurrent);
  BURNISH_IMPORT(cuCtxGetDevice);
  BURNISH_IMPORT(cuCtxGetId);
  BURNISH_IMPORT(cuCtxPushCurrent);
  BURNISH_IMPORT(cuCtxPopCurrent);
  BURNISH_IMPORT(cuCtxSynchronize);
  BURNISH_IMPORT(cuMemAlloc);
  BURNISH_IMPORT(cuMemFree);
  BURNISH_IMPORT(cuMemHostAlloc);
  BURNISH_IMPORT(cuMemHostGetFlags);
  BURNISH_IMPORT(cuMemFreeHost);
  BURNISH_IMPORT(cuMemPoolCreate);
  BURNISH_IMPORT(cuMemPoolSetAttribute);
  BURNISH_IMPORT(cuMemAllocFromPoolAsync);
  BURNISH_IMPORT(cuMemFreeAsync);
  BURNISH_IMPORT(cuMemcpyAsync);
  BURNISH_IMPORT(cuMemcpy2DAsync);
  BURNISH_IMPORT(cuModuleLoadData);
  BURNISH_IMPORT(cuModuleUnload);
  BURNISH_IMPORT(cuModuleGetFunction);
  BURNISH_IMPORT(cuFuncSetAttribute);
  BURNISH_IMPORT(cuLaunchKernelEx);
  BURNISH_IMPORT(cuTensorMapEncodeTiled);
  BURNISH_IMPORT(cuTensorMapEncodeIm2col);
  BURNISH_IMPORT(cuStreamCreate);
  BURNISH_IMPORT(cuStreamDestroy);
  BURNISH_IMPORT(cuStreamGetId);
  BURNISH_IMPORT(cuStreamSynchronize);
  BURNISH_IMPORT(cuStreamWaitEvent);
  BURNISH_IMPORT(cuStreamIsCapturing);
  BURNISH_IMPORT(cuStreamBeginCapture);
  BURNISH_IMPORT(cuStreamEndCapture);
  BURNISH_IMPORT(cuThreadExchangeStreamCaptureMode);
  BURNISH_IMPORT(cuEventCreate);
  BURNISH_IMPORT(cuEventDestroy);
  BURNISH_IMPORT(cuEventSynchronize);
  BURNISH_IMPORT(cuEventRecordWithFlags);
  BURNISH_IMPORT(cuGraphDestroy);
  BURNISH_IMPORT(cuGraphInstantiateWithFlags);
  BURNISH_IMPORT(cuGraphExecDestroy);
  BURNISH_IMPORT(cuGraphExecKernelNodeSetParams);
  BURNISH_IMPORT(cuGraphLaunch);
  BURNISH_IMPORT(cuUserObjectCreate);
  BURNISH_IMPORT(cuGraphRetainUserObject);

  // Newer headers point these two names at newer entry points.
  using ElapsedTime = CUresult (*)(float*, CUevent, CUevent);
  ElapsedTime elapsed_time = reinterpret_cast<ElapsedTime>(find_symbol(library, "cuEventElapsedTime"));
  using CaptureInfo = CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                                   size_t*);
  CaptureInfo capture_info = reinterpret_cast<CaptureInfo>(find_symbol(library, "cuStreamGetCaptureInfo_v2"));
};

/// Null if no driver is installed.
const Driver* find_driver();
/// For use once a GPU has been found.
inline const Driver& driver() { return *find_driver(); }

/// How every error for a lack of device memory starts.
inline constexpr const char* kOutOfMemory = "the GPU is out of memory";

[[noreturn]] void throw_driver_error(CUresult result, const char* action);

/// `action` completes "could not ...".
inline void check(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) throw_driver_error(result, action);
}

template <auto Destroy>
struct DriverDeleter {
  template <class Handle>
  void operator()(Handle handle) const {
    (driver().*Destroy)(handle);
  }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, DriverDeleter<Destroy>>;

using OwnedStream = Owned<CUstream, &Driver::cuStreamDestroy>;
using OwnedEvent = Owned<CUevent, &Driver::cuEventDestroy>;
using OwnedGraph = Owned<CUgraph, &Driver::cuGraphDestroy>;
using OwnedGraphExec = Owned<CUgraphExec, &Driver::cuGraphExecDestroy>;

/// One that does not wait for the default stream.
OwnedStream make_stream();
OwnedEvent make_event(CUevent_flags flags = CU_EVENT_DEFAULT);
double microseconds_between(const OwnedEvent& start, const OwnedEvent& end);
void synchronize(CUstream stream);
/// Between any two of host and device memory.
void enqueue_copy(void* to, const void* from, size_t bytes, CUstream stream);

/// While it lives, this thread may allocate and load even though a stream capture is under way.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace burnish::cuda
