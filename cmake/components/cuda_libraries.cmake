# cuDNN and cuBLASLt enter the contest only if their headers are here. `wheels` and `roots` come from cuda.cmake.

# Compiles SOURCES with BURNISH_HAS_<name> if all HEADERS are found, and the CUDA runtime's that they include.
function(burnish_use_nvidia_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;SOURCES")
  set(folders)
  foreach(header ${arg_HEADERS} cuda_runtime_api.h crt/host_defines.h nv/target)
    string(MAKE_C_IDENTIFIER "BURNISH_${header}_DIR" variable)
    find_path(${variable} ${header} HINTS ${roots} ${wheels}/cuda_cccl ${wheels}/.. PATH_SUFFIXES include include/cccl)
    if(NOT ${variable})
      message(WARNING "${header} was not found, so Burnish is built without ${name}.")
      return()
    endif()
    list(APPEND folders ${${variable}})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  list(REMOVE_ITEM folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM folders PREPEND -isystem)
  string(TOUPPER ${name} name)
  list(TRANSFORM arg_SOURCES PREPEND src/cuda/tactics/)
  set_property(SOURCE ${arg_SOURCES} APPEND PROPERTY COMPILE_OPTIONS -DBURNISH_HAS_${name} ${folders})
endfunction()

burnish_use_nvidia_library(cuBLASLt HEADERS cublasLt.h SOURCES cublaslt.cpp)
burnish_use_nvidia_library(cuDNN HEADERS cudnn.h cudnn_frontend.h SOURCES cudnn.cpp library_cudnn.cpp)
# The frontend only describes problems, and optimising it would take most of the build's time.
set_property(SOURCE src/cuda/tactics/library_cudnn.cpp APPEND PROPERTY COMPILE_OPTIONS -O0)
# Its messages quote __FILE__, which would put this machine's paths into a wheel.
if(BURNISH_cudnn_frontend_h_DIR)
  file(REAL_PATH ${BURNISH_cudnn_frontend_h_DIR} frontend)
  set_property(SOURCE src/cuda/tactics/library_cudnn.cpp APPEND PROPERTY COMPILE_OPTIONS -fmacro-prefix-map=${frontend}/=)
endif()
