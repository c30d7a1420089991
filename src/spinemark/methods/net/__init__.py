"""Small networks for CT and sagittal MR: trained with PyTorch, run with ONNX Runtime."""
