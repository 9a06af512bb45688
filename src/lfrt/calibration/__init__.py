"""INT8 for the layers that can take it, within a budget in dB."""

from lfrt.calibration.search import Report, calibrate

__all__ = ["Report", "calibrate"]
