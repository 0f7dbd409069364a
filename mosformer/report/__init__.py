"""This package turns scores into tables, figures and a web page."""
