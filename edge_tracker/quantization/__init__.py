"""INT8: calibration, sensitivity analysis and Q/DQ insertion."""
