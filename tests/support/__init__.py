"""What the tests share."""

from lfrt.runtime.cuda.driver import has_driver

HAS_GPU = has_driver()  # asked before the emulated driver is loaded
