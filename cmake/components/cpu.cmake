# Not find_package: Debian's package file for oneDNN asks for the OpenCL development files, which Burnish does not need.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
target_include_directories(burnish_core SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(burnish_core PUBLIC ${DNNL_LIBRARY})

# Keeping the floating-point flags exact would stop its loop from being vectorised.
set_source_files_properties(src/cpu/silu.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

# oneDNN has different kernels, with different faults, for each instruction set.
if(BURNISH_TESTS)
  foreach(isa AVX2 SSE41)
    add_test(NAME cpu_${isa} COMMAND test_cpu)
    set_tests_properties(cpu_${isa} PROPERTIES ENVIRONMENT DNNL_MAX_CPU_ISA=${isa})
  endforeach()
endif()
