"""Files to grey arrays: reading, collections and their labels, named data sets."""
