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
file(GLOB policy_sources CONFIGURE_DEPENDS policy/*.cpp)
set(core_sources base/kernel.cpp base/next_symbol.cpp socket/apply.cpp adapt/controller.cpp)
add_library(nagle_core STATIC ${policy_sources} ${core_sources})
target_include_directories(nagle_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(nagle_core PRIVATE _FILE_OFFSET_BITS=64)
nagle_freestanding(nagle_core -Os)
set_source_files_properties(policy/match.cpp policy/glob.cpp policy/address.cpp policy/resolve.cpp base/kernel.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# The hooks define each of libc's spellings under its own name, so its headers must neither rename nor wrap them. They
# also take null pointers that those headers promise never to see, and leave the verdict to the kernel.
file(GLOB hook_sources CONFIGURE_DEPENDS hooks/*.cpp)
add_library(nagle_hooks OBJECT ${hook_sources})
nagle_freestanding(nagle_hooks -O2)
target_link_libraries(nagle_hooks PRIVATE nagle_core)
target_compile_options(nagle_hooks PRIVATE -Wp,-U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS
                                           -fno-delete-null-pointer-checks -Wno-ignored-attributes)

file(GLOB library_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     base/*.cpp socket/*.cpp coalesce/*.cpp adapt/*.cpp)
list(REMOVE_ITEM library_sources ${core_sources})
add_library(libnagle SHARED ${library_sources})
nagle_freestanding(libnagle -O2)
target_link_libraries(libnagle PRIVATE nagle_hooks nagle_core)

# As one unit each, they compile five times faster and inline across files.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(nagle_hooks libnagle PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

# The C driver links it, so that anything from the C++ runtime is an error, not a dependency.
set_target_properties(libnagle PROPERTIES OUTPUT_NAME nagle LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(libnagle PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                     LINKER:--gc-sections,--as-needed,-Bsymbolic-functions,-z,now,-z,nodelete
                                     LINKER:-z,noseparate-code) # two mappings, not four
if(NOT NAGLE_SANITIZE)
  set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
  set_target_properties(libnagle PROPERTIES LINKER_LANGUAGE C)
  target_link_options(libnagle PRIVATE LINKER:-z,defs -nostartfiles) # whose _fini costs a page fault
endif()
install(TARGETS libnagle LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
