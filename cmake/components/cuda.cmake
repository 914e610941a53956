# NVIDIA's headers come from its wheels or from a toolkit. Nothing of NVIDIA's is linked.
burnish_find_python_package(wheels nvidia)
set(roots ${wheels}/cu13 ${wheels}/cuda_runtime ${wheels}/cuda_nvrtc ${wheels}/cuda_nvcc ${wheels}/cublas ${wheels}/cudnn
          $ENV{CUDA_HOME} /usr/local/cuda)
foreach(header cuda.h nvrtc.h)
  string(MAKE_C_IDENTIFIER "BURNISH_${header}_DIR" variable)
  find_path(${variable} ${header} HINTS ${roots} PATH_SUFFIXES include REQUIRED)
  target_include_directories(burnish_core SYSTEM PUBLIC ${${variable}})
endforeach()

# A build remembers where the libraries were, as a last resort. A wheel is for other machines, so it does not.
set(library_dirs)
foreach(root ${roots})
  foreach(folder ${root}/lib ${root}/lib64)
    if(IS_DIRECTORY ${folder} AND NOT SKBUILD)
      file(REAL_PATH ${folder} folder)
      list(APPEND library_dirs "\"${folder}\"")
    endif()
  endforeach()
endforeach()
list(REMOVE_DUPLICATES library_dirs)
list(JOIN library_dirs "," library_dirs)
set_source_files_properties(src/cuda/libraries.cpp PROPERTIES COMPILE_DEFINITIONS
                                                              "BURNISH_CUDA_LIBRARY_DIRS=${library_dirs}")

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/kernels/*.cuh)
set(headers ${PROJECT_SOURCE_DIR}/src/ir/scalar.h ${PROJECT_SOURCE_DIR}/src/ir/sampling.h ${kernels})
set(embedded ${PROJECT_BINARY_DIR}/generated/embedded_headers.cc)
set(script ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake)
add_custom_command(OUTPUT ${embedded} DEPENDS ${headers} ${script} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DOUTPUT=${embedded} -P ${script})
target_sources(burnish_core PRIVATE ${embedded})
burnish_add_proto(${PROJECT_SOURCE_DIR}/src/cuda/cuda_plan.proto)
