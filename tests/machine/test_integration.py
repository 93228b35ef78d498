"""Those of the project's own integration tests that ask most of a kernel, as built outside the machine."""
import subprocess

import pytest
from machine import SOURCE, sh

SUITES = {"library": "Options.*:*NativeOptions.*:*Coalescing.*:Messages.*:Auto.*",
          "command": "AnyOption.*:Check*:Attach.*:Status.*"}


@pytest.mark.parametrize("kind", SUITES)
def test_the_kernel_passes_the_tests_of(kind):
    # The test programs know where they were built.
    outside = (SOURCE / "build-machine/source-path").read_text().removesuffix("\n")
    subprocess.run(["mount", "--bind", "--mkdir", SOURCE, outside], check=True)
    try:
        print(sh(f"{SOURCE}/build/tests/{kind}_tests --gtest_brief=1 --gtest_filter='{SUITES[kind]}'"))
    finally:
        subprocess.run(["umount", outside], check=True)
