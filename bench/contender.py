"""Times one contender in this process, without a network, and prints JSON.

Usage: python -m bench.contender NAME DIRECTORY SECONDS
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Detect = Callable[[dict[str, Any]], object]

YOLO_SIZE = (480, 640)


def create_yonod_detector(model: str | Path, **settings: Any) -> Detect:
    from yonod_ros import Frame, Pipeline

    pipeline = Pipeline(model=model, modality="cppm", threads=_count_cores(), **settings)
    return lambda frame: pipeline(Frame(frame["rgb"], frame["depth"], frame["intrinsics"], frame["up"]))


def create_yolo_detector(directory: Path, runtime: str) -> Detect:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(directory))
    os.chdir(directory)  # it exports to the working directory
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    weights = os.environ.get("YOLO_WEIGHTS") or "yolo26n.yaml"
    if runtime == "torch":
        model = YOLO(weights)
    else:
        if not (exported := directory / "yolo26n_openvino_model").exists():
            Path(YOLO(weights).export(format="openvino", imgsz=YOLO_SIZE)).rename(exported)
        model = YOLO(exported, task="detect")
    # ultralytics would leave one core idle.
    model.add_callback("on_predict_start", lambda _: sys.modules["torch"].set_num_threads(_count_cores()))
    return lambda frame: model(frame["bgr"], imgsz=YOLO_SIZE, verbose=False)[0].boxes.data.numpy()


def create_mmdet_detector(directory: Path) -> Detect:
    import mmdet

    config = Path(mmdet.__file__).parent / ".mim/configs/swin/mask-rcnn_swin-t-p4-w7_fpn_ms-crop-3x_coco.py"
    return create_yonod_detector(directory / "swin-t.pth", mmdet_config=config)


CONTENDERS: dict[str, Callable[[Path], Detect]] = {
    "yonod-n": lambda _: create_yonod_detector("yonod-n"),
    "yonod-n-2d": lambda _: create_yonod_detector("yonod-n", boxes_3d=False),  # only the outputs that the peers have
    "yolo26n-openvino": lambda directory: create_yolo_detector(directory, "openvino"),
    "yolo26n-torch": lambda directory: create_yolo_detector(directory, "torch"),
    "yonod-s": lambda _: create_yonod_detector("yonod-s"),
    "swin-t": lambda directory: create_yonod_detector(directory / "swin-t.pth"),
    "mmdet-swin-t": create_mmdet_detector,
}


def _count_cores() -> int:
    return len(os.sched_getaffinity(0))


def _refuse_network(event: str, _: object) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise OSError("the benchmark runs without a network")


def main(name: str, directory: Path, seconds: float) -> None:
    sys.addaudithook(_refuse_network)
    sys.modules["openvino_telemetry"] = None
    arrays = dict(np.load(directory / "frames.npz"))
    frames = [dict(zip(arrays, values, strict=True)) for values in zip(*arrays.values(), strict=True)]
    for frame in frames:
        frame["bgr"] = frame["rgb"][..., ::-1].copy()
    detect, times = CONTENDERS[name](directory), []
    warm_until = time.perf_counter() + min(seconds, 1)
    while detect(frames[-1]) is not None and time.perf_counter() < warm_until:
        pass
    while seconds and (sum(times) < seconds * 1000 or len(times) < 3):
        frame, start_time = frames[len(times) % len(frames)], time.perf_counter()
        detect(frame)
        times.append((time.perf_counter() - start_time) * 1000)
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]  # getrusage counts the parent's
    print(json.dumps({"ms": times, "peak_mb": int(peak_kb) / 1024}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))
