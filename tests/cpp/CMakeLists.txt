find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

# Tests spend their time in the library, so they are compiled for speed of building.
add_compile_options(-O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC burnish_core GTest::gtest ${RAPIDCHECK})

# Each other folder is one program, test_FOLDER.
add_custom_target(cpp_tests)
file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} LIST_DIRECTORIES true CONFIGURE_DEPENDS *)
list(REMOVE_ITEM folders CMakeLists.txt support)
foreach(folder ${folders})
  file(GLOB tests CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${tests})
  target_link_libraries(test_${folder} PRIVATE test_support GTest::gtest_main)
  add_dependencies(cpp_tests test_${folder})
  add_test(NAME ${folder} COMMAND test_${folder})
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT BURNISH_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endforeach()

set_source_files_properties(engine/old_files_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS BURNISH_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
