"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``."""

import re
from importlib.metadata import version as installed_version

from docutils.utils import get_source_line

project = "sklearn_sparseaudio"
author = "The sklearn_sparseaudio developers"
release = installed_version("sklearn-sparseaudio")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3

autodoc_typehints = "none"  # The docstrings give the types.
autodoc_mock_imports = ["distributed"]  # The manual builds without the dask extra.
# Some file systems would take the pages of Segment and segment for one.
autosummary_filename_map = {"sklearn_sparseaudio.Segment": "sklearn_sparseaudio.Segment-class"}
add_module_names = False
numpydoc_show_class_members = False

html_theme = "furo"
html_title = project
html_show_copyright = False

_ROUTING = re.compile(r"set_\w+_request|get_metadata_routing")


def skip_routing(app, what, name, member, skip, options):
    """Hide the methods that scikit-learn adds to every estimator for metadata routing."""
    return True if _ROUTING.fullmatch(name) else None


def unlink_inherited(app, env, node, text):
    """Keep as text the links from scikit-learn's docstrings into its own manual."""
    return text if "docstring of sklearn." in (get_source_line(node)[0] or "") else None


def setup(app):
    app.connect("missing-reference", unlink_inherited)
    app.connect("autodoc-skip-member", skip_routing)
