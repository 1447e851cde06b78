"""Generates vision_msgs, tf2_msgs and bond, which are not on PyPI, into this script's virtual environment."""

import os
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

DEFINITIONS = runpy.run_path(str(Path(__file__).parents[1] / "yonod_ros/messages/definitions.py"))["DEFINITIONS"]

PACKAGE_XML = """<?xml version="1.0"?>
<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>The part of {name} that yonod_ros uses</description>
  <maintainer email="nobody@example.com">generated</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>geometry_msgs</depend>
  <depend>std_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""

CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(dependency ament_cmake rosidl_default_generators geometry_msgs std_msgs)
  find_package(${{dependency}} REQUIRED)
endforeach()
# The wheels' Python targets name include directories of the machine that built them.
get_directory_property(targets IMPORTED_TARGETS)
foreach(target ${{targets}})
  if(target MATCHES "__rosidl_generator_py$")
    set_property(TARGET ${{target}} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
  endif()
endforeach()
rosidl_generate_interfaces({name} {messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""


def generate_package(package: str, source: Path) -> None:
    """Write the ROS package `package` into the empty directory `source`, then build and install it."""
    messages = {f"{name.partition('/')[2]}.msg": text for name, text in DEFINITIONS.items() if name.startswith(package)}
    (source / "msg").mkdir()
    for file, fields in messages.items():
        (source / file).write_text(fields + "\n")
    (source / "package.xml").write_text(PACKAGE_XML.format(name=package))
    (source / "CMakeLists.txt").write_text(CMAKE_LISTS.format(name=package, messages=" ".join(messages)))

    build = str(source / "build")
    options = {
        "CMAKE_PREFIX_PATH": sys.prefix,
        "CMAKE_INSTALL_PREFIX": sys.prefix,
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    run_cmake("-S", str(source), "-B", build, "-Wno-dev", *(f"-D{name}={value}" for name, value in options.items()))
    run_cmake("--build", build, "--parallel", str(os.cpu_count() or 1))
    run_cmake("--install", build)


def run_cmake(*arguments: str) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "AMENT_PREFIX_PATH": sys.prefix}
    process = subprocess.run(["cmake", *arguments], env=environment, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(f"{process.stdout}{process.stderr}\nGenerating the message types failed.")


if __name__ == "__main__":
    if not (header := Path(sysconfig.get_path("include"), "Python.h")).exists():
        sys.exit(f"{header} is missing; install the package python{sysconfig.get_python_version()}-dev")
    for name in sorted({name.partition("/")[0] for name in DEFINITIONS}):
        print(f"Generating {name}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            generate_package(name, Path(directory))
