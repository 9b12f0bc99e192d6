"""A module author's machine: an installed ferry, the manual, and a shell to follow it in."""
import os
import re
import subprocess

from support.build import BUILD, ROOT
from support.wait import PATIENCE


def example(page, language, mark=""):
    """The page's only block in that language that has the mark."""
    text = (ROOT / f"docs/{page}.md").read_text()
    [code] = [code for code in re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
              if mark in code]
    return code


def install(folder):
    """Installs the build, moves the tree, and returns an Author who uses it there."""
    # With a component, the record of a real installation, install_manifest.txt, is left alone.
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first", "--component",
                    "Unspecified"], check=True, stdout=subprocess.DEVNULL)
    return Author((folder / "first").rename(folder / "prefix"), folder)


class Author:
    def __init__(self, prefix, folder):
        self.prefix, self.folder = prefix, folder
        self.ferry = prefix / "bin/ferry"
        self.env = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}",
                                 "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}

    def shell(self, script, **variables):
        """Runs lines that must all succeed, and returns what they print."""
        result = subprocess.run(
            ["bash", "-ec", script], cwd=self.folder, text=True, timeout=4 * PATIENCE,
            env=self.env | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert result.returncode == 0, result.stdout
        return result.stdout
