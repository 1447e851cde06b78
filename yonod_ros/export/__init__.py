"""The jobs of `yonod export`: ONNX export, ahead-of-time compilation and int8 calibration."""
