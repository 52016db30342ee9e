"""Copies the console's libraries from npm, with their licences, as `libraries.json` lists them.

`bundles` names the packages that are built into a library's file, whose licences go with it.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "services/turnwire_gateway/console/vendor"


def licence_of(package: Path) -> str:
    [file] = [each for each in package.iterdir() if each.name.upper().startswith("LICEN")]
    return f"{package.name}\n\n{file.read_text().strip()}\n"


def main() -> None:
    libraries = json.loads((VENDOR / "libraries.json").read_text())
    wanted = [f"{name}@{library['version']}" for name, library in libraries.items()]
    with tempfile.TemporaryDirectory() as folder:
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder]
        subprocess.run([*install, *wanted], check=True)
        packages = Path(folder, "node_modules")
        for name, library in libraries.items():
            for target, source in library["files"].items():
                shutil.copyfile(packages / name / source, VENDOR / target)
            licences = [licence_of(packages / each) for each in (name, *library.get("bundles", ()))]
            (VENDOR / f"{Path(name).name}.LICENSE.txt").write_text("\n\n".join(licences))


if __name__ == "__main__":
    main()
