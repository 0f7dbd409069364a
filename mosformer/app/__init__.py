"""The local app of `mosformer study`: a whole study in a browser, from its recordings to its figure."""
