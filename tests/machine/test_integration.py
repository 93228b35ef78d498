"""Those of the project's own integration tests that ask most of a kernel, as built outside the machine."""
import subprocess

import pytest
from machine import SOURCE, sh

SUITES = {"library": "Options NativeOptions Coalescing CoalescingInKernel Messages Auto Adaptive Streams Steering",
          "command": "AnyOption CheckCommand Attach Status IdleTimeout LiveOwner"}
NEED_A_COMPILER = "*.EachRowHasTheNumber*:*.ReachesAStaticProgram:*.WarnsOfAProgramThatCannotBePreloaded"


@pytest.mark.parametrize("kind", SUITES)
def test_the_kernel_passes_the_tests_of(kind):
    wanted = ":".join(f"{suite}.*" for suite in SUITES[kind].split())
    # The test programs know where they were built.
    outside = (SOURCE / "build-machine/source-path").read_text().removesuffix("\n")
    subprocess.run(["mount", "--bind", "--mkdir", SOURCE, outside], check=True)
    try:
        print(sh(f"{SOURCE}/build/tests/{kind}_tests --gtest_brief=1 --gtest_filter='{wanted}-{NEED_A_COMPILER}'"))
    finally:
        subprocess.run(["umount", outside], check=True)
