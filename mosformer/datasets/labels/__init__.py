"""Label and prediction files are read in four steps, which `reading` puts together.

`table` turns bytes into cells. `columns` and `layouts` find out which column holds what. `times` turns a column into
seconds, and `segments` turns rows into spans of one phase. All of them ask `names` what a word means.
"""
