# Code that runs inside a host program: no exceptions, no C++ runtime, nothing visible but the hooks.
function(nagle_freestanding target optimisation)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
  # Thread cancellation unwinds through the hooks, so they keep their unwind tables.
  target_compile_options(${target} PRIVATE -fno-exceptions -fno-rtti -funwind-tables -fasynchronous-unwind-tables
                                           -ffunction-sections -fdata-sections -fno-plt)
  # libstdc++'s assertions call its runtime. Distributions turn them on, as does gcc 15 when it does not optimise.
  target_compile_options(${target} PRIVATE -Wp,-U_GLIBCXX_ASSERTIONS -D_GLIBCXX_NO_ASSERTIONS)
  # Every process that loads the library pays for its size in page faults, so only the hot parts are built for speed.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${optimisation}>)
endfunction()

# What the library shares with the nagle command and the unit tests. It has no hooks.
file(GLOB core_sources CONFIGURE_DEPENDS */*.cpp)
add_library(nagle_core STATIC ${core_sources})
target_include_directories(nagle_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(nagle_core PRIVATE _FILE_OFFSET_BITS=64)
nagle_freestanding(nagle_core -Os)
set_source_files_properties(policy/match.cpp policy/glob.cpp policy/address.cpp policy/resolve.cpp sys/kernel.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# The files that have no options of their own compile as one unit, except the one that the static nagle replaces.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(nagle_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  set_source_files_properties(sys/next_symbol.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
