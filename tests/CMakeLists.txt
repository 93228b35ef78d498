find_package(Threads REQUIRED)
include(GoogleTest)

# Not in bin/, which holds only what is installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(programs)
set(NAGLE_HOST_FLAGS "" CACHE STRING "More compiler flags for the programs that tests run under the library")
get_directory_property(host_programs DIRECTORY programs BUILDSYSTEM_TARGETS)
if(NAGLE_HOST_FLAGS)
  set_property(TARGET ${host_programs} APPEND_STRING PROPERTY COMPILE_FLAGS " ${NAGLE_HOST_FLAGS}")
endif()

# nagle_tests(NAME LABEL FOLDER SLOTS): one GoogleTest program from a folder. tests/run.sh has two SLOTS for each core.
function(nagle_tests name label folder slots)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE nagle_test_support)
  target_precompile_headers(${name} REUSE_FROM nagle_test_support)
  # Most of a file's compile time goes on GoogleTest's templates. So a folder's files must not share a private name.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  endif()
  if(NOT label STREQUAL "unit")
    add_dependencies(${name} libnagle)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${label} TIMEOUT 300 PROCESSORS ${slots})
endfunction()

if(NAGLE_HARNESS)
  find_package(GTest REQUIRED)
  file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
  add_library(nagle_test_support STATIC ${support_sources})
  target_include_directories(nagle_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(nagle_test_support PUBLIC nagle_harness GTest::gmock_main)
  # Tests need no optimiser. All the test programs share these flags, so that one precompiled header serves them all.
  target_compile_options(nagle_test_support PUBLIC -O0 -Wp,-U_FORTIFY_SOURCE)
  target_compile_definitions(nagle_test_support PUBLIC NAGLE_BUILD_DIR="${PROJECT_BINARY_DIR}"
                                                       NAGLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_precompile_headers(nagle_test_support PRIVATE <gmock/gmock.h> <gtest/gtest.h> <nlohmann/json.hpp> <fmt/format.h>)

  nagle_tests(unit_tests unit unit 2)
  target_sources(unit_tests PRIVATE fuzz/policy_fuzzer.cpp)
  target_include_directories(unit_tests PRIVATE ../preload)
  nagle_tests(library_tests library integration/library 2)
  add_dependencies(library_tests host coroutine early allocator forker hold_connection)
  target_compile_definitions(library_tests PRIVATE NAGLE_IS_DEBUG=$<CONFIG:Debug>)
  nagle_tests(command_tests command integration/command 2)
  add_dependencies(command_tests nagle transfer hold_connection host epoll_server other_kernel)

  # These need user namespaces, and a second core for the emulated link.
  nagle_tests(lab_tests lab integration/lab 4)
  add_dependencies(lab_tests nagle host hold_connection)
  if(NAGLE_SLOW_TESTS)
    nagle_tests(slow_lab_tests slow-lab integration/slow/lab 4)
    add_dependencies(slow_lab_tests nagle host other_kernel uploads workload)
    nagle_tests(slow_tests slow integration/slow 4)
  endif()
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/properties.cmake)

  # tests/ubsan.sh links this into the library and the command.
  add_library(ubsan_report STATIC EXCLUDE_FROM_ALL ubsan/report.cpp)
  target_include_directories(ubsan_report PRIVATE ../core)
  target_compile_definitions(ubsan_report PRIVATE UBSAN_LOG="${CMAKE_CURRENT_BINARY_DIR}/ubsan.log")
  nagle_freestanding(ubsan_report -O2)
endif()
