"""Commands that use the pipeline: corpus tools, exports, calibration and ablation."""
