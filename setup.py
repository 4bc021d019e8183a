"""Builds the wheel for pip. colcon uses CMakeLists.txt instead, as package.xml tells it to."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import setuptools
from setuptools.command.build_py import build_py

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PACKAGE = "siamfcpp_ros"
# The ROS files beside the package. The wheel carries them inside it, to build the messages from on first use.
SHARED = "CMakeLists.txt", "package.xml", "config/*.*", "msg/*.msg", "srv/*.srv"


def shared_files():
    return sorted(str(path) for pattern in SHARED for path in Path().glob(pattern))


class BuildWithSharedFiles(build_py):
    def run(self):
        if getattr(self, "editable_mode", False):
            return  # the checkout's own files are used
        target = Path(self.build_lib, PACKAGE)
        shutil.rmtree(target, ignore_errors=True)  # or files deleted since an earlier build would ship
        super().run()
        for name in shared_files():
            (target / "share" / name).parent.mkdir(parents=True, exist_ok=True)
            self.copy_file(name, str(target / "share" / name))

    def get_source_files(self):
        """What a source distribution holds."""
        return [*super().get_source_files(), *shared_files()]


def project_table():
    """Ubuntu 22.04's pip builds with the system's setuptools 59, which does not read pyproject.toml."""
    if int(setuptools.__version__.partition(".")[0]) >= 61:
        return {}
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    return {
        "name": project["name"],
        "python_requires": project["requires-python"],
        "install_requires": project["dependencies"],
        "extras_require": project["optional-dependencies"],
        "entry_points": {"console_scripts": [f"{name} = {target}" for name, target in project["scripts"].items()]},
    }


manifest = ElementTree.parse("package.xml")
setuptools.setup(
    **{field: manifest.findtext(field) for field in ("description", "license", "version")},
    **project_table(),
    packages=setuptools.find_namespace_packages(include=[PACKAGE, f"{PACKAGE}.*"], exclude=["*.__pycache__"]),
    package_data={"": ["*.bin", "*.css", "*.js", "*.json", "*.npz", "*.onnx", "*.safetensors", "*.yaml"]},
    cmdclass={"build_py": BuildWithSharedFiles},
)
