"""The topics on which each camera's driver publishes: the files in config/cameras."""

from yonod_ros.core.errors import create_unknown_name_error
from yonod_ros.core.files import read_yaml
from yonod_ros.core.resources import get_share_directory
from yonod_ros.messages.input_topics import InputTopic


def load_preset_topics(camera: str) -> dict[InputTopic, str]:
    """Return the topics of the preset `camera`, or none if it is empty."""
    if not camera:
        return {}
    files = {path.stem: path for path in sorted((get_share_directory("config") / "cameras").glob("*.yaml"))}
    if (path := files.get(camera.lower().replace("-", "_"))) is None:
        raise create_unknown_name_error("camera", camera, files)
    return {InputTopic(name): topic for name, topic in read_yaml(path).items()}
