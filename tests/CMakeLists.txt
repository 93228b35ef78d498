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

# nagle_tests(NAME LABEL FOLDER): one GoogleTest program from a folder.
function(nagle_tests name label folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE nagle_test_support)
  target_precompile_headers(${name} REUSE_FROM nagle_test_support)
  if(NOT label STREQUAL "unit")
    add_dependencies(${name} libnagle)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${label} TIMEOUT 300 ${ARGN})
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

  nagle_tests(unit_tests unit unit)
  target_sources(unit_tests PRIVATE fuzz/policy_fuzzer.cpp)
  nagle_tests(library_tests library integration/library)
  add_dependencies(library_tests host early allocator)
  nagle_tests(command_tests command integration/command)
  add_dependencies(command_tests nagle transfer hold_connection)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(library_tests command_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
  endif()
  # These need user namespaces, and a core for the emulated link.
  nagle_tests(lab_tests lab integration/lab PROCESSORS 2)
  if(NAGLE_SLOW_TESTS)
    nagle_tests(slow_tests slow integration/slow PROCESSORS 2)
  endif()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/bench/CMakeLists.txt)
    add_subdirectory(bench)
  endif()
endif()
