add_compile_options(-O0)

add_library(fuzz_support OBJECT support/harness.cpp)
target_link_libraries(fuzz_support PUBLIC burnish_core)

# It runs once for every input, and needs no checking itself.
add_library(fuzz_mutator OBJECT support/mutator.cpp)
target_compile_options(fuzz_mutator PRIVATE -O2)

# Each file is one program, fuzz_NAME.
add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS *.cpp)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
foreach(name caffe engine onnx)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_mutator)
endforeach()
