# Code that runs inside a host program: no exceptions, no C++ runtime, nothing visible but the hooks.
function(nagle_freestanding target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
  # Thread cancellation unwinds through the hooks, so they keep their unwind tables.
  target_compile_options(${target} PRIVATE -fno-exceptions -fno-rtti -fasynchronous-unwind-tables
                                           -ffunction-sections -fdata-sections -fno-plt -Wp,-U_GLIBCXX_ASSERTIONS)
endfunction()

# What the library shares with the nagle command. It has no hooks.
file(GLOB policy_sources CONFIGURE_DEPENDS policy/*.cpp)
add_library(nagle_core STATIC ${policy_sources} base/kernel.cpp base/next_symbol.cpp socket/apply.cpp)
target_include_directories(nagle_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(nagle_core PRIVATE _FILE_OFFSET_BITS=64)
nagle_freestanding(nagle_core)

file(GLOB library_sources CONFIGURE_DEPENDS hooks/*.cpp coalesce/*.cpp socket/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "socket/apply.cpp$")
add_library(libnagle SHARED ${library_sources})
nagle_freestanding(libnagle)
target_link_libraries(libnagle PRIVATE nagle_core)
set_target_properties(libnagle PROPERTIES OUTPUT_NAME nagle)
install(TARGETS libnagle LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
