import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[2]


def test_the_oldest_packages_that_are_tested_are_the_oldest_that_are_allowed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.search(r"-e \.\[(.*)\]", (ROOT / ".ci/envs/lowest.in").read_text())[1].split(",")
    listed = project["dependencies"] + [line for extra in extras for line in project["optional-dependencies"][extra]]
    limits = [(canonicalize_name(each.name), bound) for each in map(Requirement, listed) for bound in each.specifier]
    bounds = {name: Version(bound.version) for name, bound in limits if bound.operator == ">="}
    pins = dict(line.split("==") for line in (ROOT / ".ci/envs/lowest.txt").read_text().splitlines() if "==" in line)
    assert len(bounds) >= len(project["dependencies"])
    assert {name: Version(pins[name]) for name in bounds} == bounds
