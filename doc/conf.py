"""Sphinx settings. Build with `sphinx-build -W doc doc/_build`."""

import sklearn_subset

project = "sklearn_subset"
author = "the sklearn_subset developers"
copyright = f"2027, {author}"
release = sklearn_subset.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples"]
default_role = "py:obj"
html_theme = "furo"

autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,SelectorMixin",
    "exclude-members": "set_output,set_fit_request,set_score_request",
}
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "abort_on_example_error": True,
    "ignore_repr_types": "Display",
}
