cmake_minimum_required(VERSION 3.22)
project(burnish VERSION 0.1.0 LANGUAGES CXX)

option(BURNISH_TESTS "Build the C++ tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Python supplies ONNX's schema and NVIDIA's headers from its packages. The library does not need it to run.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)

# Everything in libburnish.so. The tests link it directly, to reach what the library does not export.
add_library(burnish_core STATIC)
target_include_directories(burnish_core PUBLIC include src ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(burnish_core PUBLIC BURNISH_VERSION="${PROJECT_VERSION}")
target_link_libraries(burnish_core PUBLIC fmt::fmt OpenMP::OpenMP_CXX protobuf::libprotobuf Threads::Threads
                                          nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/cli/")
target_sources(burnish_core PRIVATE ${sources})

# What single components need beyond that.
include(cmake/helpers.cmake)
file(GLOB components CONFIGURE_DEPENDS cmake/components/*.cmake)
foreach(component ${components})
  include(${component})
endforeach()

add_library(burnish SHARED $<TARGET_OBJECTS:burnish_core>)
add_library(burnish::burnish ALIAS burnish)
target_link_libraries(burnish PRIVATE burnish_core)
target_include_directories(burnish PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(burnish PUBLIC cxx_std_20)

foreach(folder src/cli python examples)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

include(cmake/install.cmake)

if(BURNISH_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
