"""What a job's process does around the work of its stage, which is in `mosformer.stages`."""

import atexit
import gc

# Importing torch makes a million lasting objects. Searching them for garbage, then and at exit, takes a job a second.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
