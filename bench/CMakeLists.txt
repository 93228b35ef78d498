# Benchmarks are built only when asked for by name.
add_executable(subject EXCLUDE_FROM_ALL subject.cpp)
target_link_libraries(subject PRIVATE Threads::Threads)

file(CONFIGURE OUTPUT empty.c CONTENT "int empty;\n")
add_library(empty MODULE EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(empty PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(library_bench EXCLUDE_FROM_ALL library.cpp)
target_link_libraries(library_bench PRIVATE nagle_harness)
target_compile_definitions(library_bench PRIVATE NAGLE_BUILD_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(library_bench libnagle subject empty)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(lookup_bench EXCLUDE_FROM_ALL lookup.cpp)
  target_link_libraries(lookup_bench PRIVATE nagle_core benchmark::benchmark)
endif()

# programs.sh compiles this itself, so that it can measure any build. The target is for clang-tidy.
add_executable(cases EXCLUDE_FROM_ALL programs/cases.cpp)
target_link_libraries(cases PRIVATE Threads::Threads)
