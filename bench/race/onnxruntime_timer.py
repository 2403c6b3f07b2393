"""Times the model.onnx of a model's folder on ONNX Runtime."""

import numpy as np
from timing import Timer


def main() -> None:
    timer = Timer()
    import onnxruntime  # Loading it is part of the time to the first result.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = timer.threads
    session = onnxruntime.InferenceSession(timer.folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    names = {port.type == "tensor(float)": port.name for port in session.get_inputs()}
    feeds = {
        names[feed.is_float]: np.frombuffer(feed.data, "float32" if feed.is_float else "int32").reshape(feed.shape)
        for feed in timer.feeds
    }
    timer.report(lambda: session.run(None, feeds))


if __name__ == "__main__":
    main()
