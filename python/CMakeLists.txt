find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
burnish_find_python_package(nanobind_folder nanobind)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder}/cmake)

# With Python 3.12 or later, one module serves every later version too. nanobind asks for this target, which CMake only
# has from 3.26 on, and which on Linux is the same as the other.
if(NOT TARGET Python::SABIModule)
  add_library(Python::SABIModule ALIAS Python::Module)
endif()

# The call path is timed in nanoseconds, so it is not built for size.
nanobind_add_module(burnish_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
                    src/arrays.cpp src/module.cpp src/network.cpp src/operators.cpp src/profile.cpp src/runner.cpp
                    src/frames.cpp src/precision.cpp src/prune.cpp src/serving.cpp src/torch.cpp)
target_link_libraries(burnish_python PRIVATE burnish)
target_compile_definitions(burnish_python PRIVATE BURNISH_VERSION="${PROJECT_VERSION}")

# The build folder holds an importable package. Its sources are copied, so that it still works when moved.
set(package ${PROJECT_BINARY_DIR}/python/burnish)
set_target_properties(burnish_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
# One left by a build without the stable ABI would be imported in its place.
if(Python_VERSION VERSION_GREATER_EQUAL 3.12)
  file(REMOVE ${package}/_core.${Python_SOABI}.so)
endif()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/burnish
     burnish/*.py burnish/*.pyi burnish/py.typed)
set(copies)
foreach(source ${sources})
  add_custom_command(OUTPUT ${package}/${source} DEPENDS burnish/${source}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/burnish/${source} ${package}/${source})
  list(APPEND copies ${package}/${source})
endforeach()
add_custom_target(burnish_python_sources DEPENDS ${copies})
add_dependencies(burnish_python burnish_python_sources)
