set(BURNISH_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize: address,undefined or thread")
option(BURNISH_FUZZ "Build the fuzzers, which need Clang" OFF)

if(BURNISH_SANITIZE)
  target_compile_options(burnish_core PUBLIC -fsanitize=${BURNISH_SANITIZE} -fno-sanitize-recover=all -g1
                                             -fno-omit-frame-pointer)
  target_link_options(burnish_core PUBLIC -fsanitize=${BURNISH_SANITIZE})
  # The sanitizers cannot see an index that is past a vector's size but within its capacity.
  target_compile_definitions(burnish_core PUBLIC _GLIBCXX_ASSERTIONS)
  # Warnings are the usual build's job. Here Clang would give one for each loop that the checks keep it from vectorising.
  target_compile_options(burnish_core PUBLIC -w)
  # Instrumented code is slow to optimise, and the CUDA backend spends its time in NVRTC.
  target_compile_options(burnish_core PRIVATE -O1)
  set(cold ${sources})
  list(FILTER cold INCLUDE REGEX "/src/cuda/")
  set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS -O0)
endif()

if(BURNISH_FUZZ)
  target_compile_options(burnish_core PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  # Tracing comparisons finds the magic values in a format, but would make the loops over tensors many times slower.
  set(readers ${sources})
  list(FILTER readers INCLUDE REGEX "/src/(engine|image|import|npy)/")
  set_property(SOURCE ${readers} APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)
endif()
