# What utils/fetch-models needs to download models and export them to ONNX.
name: tenon-export
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - timm=1.0
  - transformers=5.17
  - huggingface_hub=1.32
  - onnx=1.22
  - torchvision
  - scikit-learn
  - skl2onnx
