"""This package scores predictions and tests their differences. It does not import torch."""
