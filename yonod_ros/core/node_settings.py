"""The settings of a node with several cameras. Each camera has the node's settings, except for its NAME.parameter."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from yonod_ros.core.errors import InputError, create_unknown_name_error
from yonod_ros.core.settings import NODE_WIDE_PARAMETERS, PARAMETER_SPECS, Settings

INHERIT = "inherit"  # ROS drops a parameter that has no value, so this stands for none
PER_CAMERA_PARAMETERS = tuple(name for name in PARAMETER_SPECS if name not in NODE_WIDE_PARAMETERS)


@dataclass(frozen=True)
class NodeSettings:
    common: Settings
    camera_overrides: Mapping[str, Any] = field(default_factory=dict)  # by "NAME.parameter"

    def get_settings_by_camera(self) -> dict[str, Settings]:
        """Return each camera's settings by its name. A node's single camera has the name ""."""
        return {name: self._get_camera_settings(name) for name in self.common.cameras or ("",)}

    def apply_overrides(self, overrides: Mapping[str, Any]) -> "NodeSettings":
        """Return a copy with `overrides`, validated for every camera. Unknown names are ignored."""
        common = self.common.apply_overrides(
            {name: value for name, value in overrides.items() if name in PARAMETER_SPECS}
        )
        camera_overrides = {
            **self.camera_overrides,
            **{name: value for name, value in overrides.items() if is_camera_parameter(name, common)},
        }
        updated = NodeSettings(
            common, {name: value for name, value in camera_overrides.items() if str(value).lower() != INHERIT}
        )
        updated.get_settings_by_camera()
        return updated

    def _get_camera_settings(self, camera: str) -> Settings:
        camera_overrides = {
            key.partition(".")[2]: value for key, value in self.camera_overrides.items() if key.startswith(f"{camera}.")
        }
        try:
            for name in camera_overrides:
                if name not in PER_CAMERA_PARAMETERS:
                    node_wide_error = InputError(f"{name} is the same for all cameras")
                    raise (
                        node_wide_error
                        if name in NODE_WIDE_PARAMETERS
                        else create_unknown_name_error("parameter", name, PER_CAMERA_PARAMETERS)
                    )
            settings = self.common.apply_overrides(camera_overrides)
            # The node's privacy switch holds for every camera.
            return settings if self.common.rgb_enabled else settings.apply_overrides({"rgb_enabled": False})
        except InputError as error:
            raise InputError(f"camera {camera}: {error}") from error


def is_camera_parameter(name: str, settings: Settings) -> bool:
    return "." in name and name.partition(".")[0] in settings.cameras
