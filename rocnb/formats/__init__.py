"""One module for each file format, in and out. `reading` finds the files and picks their readers."""
