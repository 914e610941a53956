add_executable(classify cpp/classify.cpp)
target_link_libraries(classify PRIVATE burnish::burnish)

add_executable(lenet cpp/lenet.cpp)
target_link_libraries(lenet PRIVATE burnish::burnish)

add_executable(classify_caffe cpp/classify_caffe.cpp)
target_link_libraries(classify_caffe PRIVATE burnish::burnish)

add_library(swiglu MODULE cpp/swiglu.cpp)
target_link_libraries(swiglu PRIVATE burnish::burnish)

add_executable(detect cpp/detect.cpp)
target_link_libraries(detect PRIVATE burnish::burnish ${CMAKE_DL_LIBS})
