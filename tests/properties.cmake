# Properties that tests get by name. CTest reads this once it has asked each program for its tests.

# mark(TESTS... MATCHING PATTERN... [EXCEPT PATTERN...] SET PROPERTY VALUE...)
# A pattern is a regular expression for a whole suite, or for SUITE.TEST.
function(mark)
  cmake_parse_arguments(the "" "" "MATCHING;EXCEPT;SET" ${ARGN})
  string(REPLACE ";" "|" wanted "${the_MATCHING}")
  string(REPLACE ";" "|" unwanted "${the_EXCEPT}")
  foreach(test IN LISTS the_UNPARSED_ARGUMENTS)
    if(test MATCHES "^(${wanted})([./]|$)" AND NOT test MATCHES "^(${unwanted})([./]|$)")
      set_tests_properties(${test} PROPERTIES ${the_SET})
    endif()
  endforeach()
endfunction()

# tests/run.sh has two slots for each core, and a test takes two. These mostly sleep, so one is enough.
mark(${library_tests_TESTS} MATCHING Confined ConnectTimeout DeadlineThread Steering StuckBytes SET PROCESSORS 1)
mark(${command_tests_TESTS}
     MATCHING AnyOption IdleStream IdleTimeout JobControl LiveJob LiveOwner MeasureCommand StaticNagle Status Supervising
     EXCEPT "MeasureCommand.CountsTheServersCpu.*"
     SET PROCESSORS 1)
# These assert nothing about the link's timing.
mark(${lab_tests_TESTS} MATCHING LabFiles Tools/Transfer SET PROCESSORS 2)
# These fail if their programs must wait long for a core.
mark(${library_tests_TESTS} ${command_tests_TESTS}
     MATCHING "Adaptive.AcknowledgesWhatThePeersNagle.*" "LiveJob.NagleOnOutlasts.*"
              "Supervising.StopsAskingABusyProgram.*"
     SET PROCESSORS 4)
# These count on the kernel's notice of a closed socket, which is lost while another test closes hundreds.
mark(${command_tests_TESTS}
     MATCHING "Supervising.(CountsAKilledChild|CountsAnMptcp|MeasureKeepsTheCounts).*" "WithRclone.IsDrivenFromOutside.*"
     SET RUN_SERIAL TRUE)

# Package builds run the tests labelled `untimed`, on machines that may be loaded or emulated. Such a test asserts
# nothing about real time, never sleeps in the hope that something has happened, and needs no namespace. Its only
# deadlines are those that end a hang. The exceptions also ask the kernel for more than qemu-user passes on.
set(untimed SET LABELS untimed TIMEOUT 1800)
mark(${unit_tests_TESTS} MATCHING ".*" EXCEPT Driver Monitor Registry Steerer Throttle ${untimed})
mark(${library_tests_TESTS} MATCHING Linking Messages Options ${untimed})
mark(${command_tests_TESTS}
     MATCHING CheckCommand Help Installed Packages Released RunCommand
     EXCEPT "CheckCommand.WarnsOfWhatThisMachine.*" "Released.(EveryCommand.*|.*WritesEveryField)"
            "RunCommand.(AProgramBuiltWithAddressSanitizer|Stats).*"
     ${untimed})
