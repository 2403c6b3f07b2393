"""Records TensorFlow's answers to small cases of every op. docs/adding-an-op.md says how to add one."""

import os

# Read when TensorFlow loads. Its own kernels are the reference, and not oneDNN's.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
