add_executable(workload support/workload.cpp)
target_link_libraries(workload PRIVATE nagle_harness)
# Not in bin/, which holds only what is installed.
set_target_properties(workload PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
