cmake_minimum_required(VERSION 3.20)
project(libnagle VERSION 0.2.0 LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(NAGLE_SLOW_TESTS "Also build the tests that need real servers and runtimes" OFF)
option(NAGLE_HARNESS "Build the nagle command, not just the library" ON)
option(NAGLE_STATIC "Also build static/nagle, one file that works without the library" OFF)
option(NAGLE_WERROR "Treat warnings as errors" OFF)
set(NAGLE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installed one, so `nagle` finds its library the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wno-psabi $<$<BOOL:${NAGLE_WERROR}>:-Werror>
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -ffile-prefix-map=${PROJECT_BINARY_DIR}=build)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC bug 105329: it fires on "literal" + std::string
endif()
if(NAGLE_SANITIZE)
  add_compile_options(-fsanitize=${NAGLE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${NAGLE_SANITIZE})
endif()

# Signal handlers use the library's 64-bit atomics, so those must take no lock. The compiler of 32-bit Raspberry Pi OS
# aims at an ARMv6 that lacks the instructions, although every Pi has them.
include(CheckCXXSourceCompiles)
set(atomics_check "static_assert(__atomic_always_lock_free(8, nullptr));\nint main() {}")
check_cxx_source_compiles("${atomics_check}" NAGLE_HAS_WIDE_ATOMICS)
if(NOT NAGLE_HAS_WIDE_ATOMICS)
  set(CMAKE_REQUIRED_FLAGS -march=armv6k+fp)
  check_cxx_source_compiles("${atomics_check}" NAGLE_ARMV6K_HAS_WIDE_ATOMICS)
  if(NOT NAGLE_ARMV6K_HAS_WIDE_ATOMICS)
    message(FATAL_ERROR "libnagle needs lock-free 64-bit atomics; name a processor that has them with -march in CXXFLAGS")
  endif()
  add_compile_options(${CMAKE_REQUIRED_FLAGS})
  unset(CMAKE_REQUIRED_FLAGS)
endif()

add_subdirectory(core)
add_subdirectory(preload)
if(NAGLE_HARNESS)
  add_subdirectory(harness)
  if(EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
    add_subdirectory(examples)
  endif()
endif()
add_subdirectory(packaging)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  if(NAGLE_HARNESS)
    add_subdirectory(bench)
  endif()
endif()
