# These are built only when asked for by name. They stay out of bin/, which holds only what is installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(lookup_bench EXCLUDE_FROM_ALL lookup.cpp)
  target_link_libraries(lookup_bench PRIVATE nagle_core benchmark::benchmark)
endif()

# The benchmarks compile these themselves, so that they can measure any build. The targets are for clang-tidy.
add_executable(library_subject EXCLUDE_FROM_ALL library_subject.cpp)
add_executable(cases EXCLUDE_FROM_ALL programs/cases.cpp)
