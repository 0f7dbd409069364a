"""Label and prediction files are read in five steps, which `reading` puts together.

1. `table` turns a file into rows of cells, with the help of `workbooks` and `json_files`.
2. `columns` finds out from the header which column holds what. `layouts` does so without a header, and `predictions`
   for a table of scores.
3. `videos` splits the rows by video.
4. `segments` turns each video's rows into spans of whole seconds, from the times that `times` reads.
5. `phase_ids` turns those into one phase id a second.

All of them ask `names` what a word means.
"""
