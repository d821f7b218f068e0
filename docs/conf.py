"""Sphinx's settings. `sphinx-build -W docs site` builds the manual, and fails on a broken link."""

import fastperp

project = "fastperp"
release = fastperp.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
html_theme = "furo"
