"""Pickle each case with release 0.1.0, and record in results.json what that release gives.

Use the oldest dependencies that 0.1.0 allows, since newer ones read older pickles but not always
the reverse. With OLD a checkout of the release and ENV a new folder::

    uv venv --python 3.11 ENV
    uv pip install -p ENV --resolution lowest-direct -r OLD/pyproject.toml pandas==2.2.3
    uv pip install -p ENV --no-deps OLD
    ENV/bin/python tests/stored/make.py

Run it by its path, as above: ``python -m`` would import the working copy of the package.
"""

import json
import pickle
import platform
import sys
import warnings
from importlib.metadata import version

RELEASE = "0.1.0"
PROTOCOL = 5
RECORDED_VERSIONS = ["numpy", "scipy", "scikit-learn", "pandas"]


def main():
    # pytest imports this module, where `cases` is not on the path.
    import cases

    import sklearn_subset

    if sklearn_subset.__version__ != RELEASE:
        sys.exit(f"This needs sklearn-subset {RELEASE}; found {sklearn_subset.__version__}.")

    pickles = {}
    results = {}
    for name, case in cases.CASES.items():
        with warnings.catch_warnings():
            # Only the separated model has a reason to warn.
            warnings.simplefilter("ignore" if name == "separated" else "error")
            stored = case.build(sklearn_subset, *cases.training_data(name))
        pickles[name] = pickle.dumps(stored, protocol=PROTOCOL)
        if b"pandas" in pickles[name]:
            sys.exit(f"The pickle of {name} refers to pandas, which would tie it to one version.")
        results[name] = cases.observe(name, stored)

    versions = {"sklearn-subset": RELEASE, "python": platform.python_version()}
    versions |= {name: version(name) for name in RECORDED_VERSIONS}
    # One case on each line keeps the file small.
    lines = [
        f"  {json.dumps(name)}: {json.dumps(result, allow_nan=False)}"
        for name, result in results.items()
    ]
    body = ",\n".join(lines)
    text = f'{{\n "versions": {json.dumps(versions)},\n "cases": {{\n{body}\n }}\n}}\n'

    (cases.FOLDER / "results.json").write_text(text)
    for name, contents in pickles.items():
        cases.pickle_file(name).write_bytes(contents)


if __name__ == "__main__":
    main()
