"""What users import: the store and the jobs, with named, typed options.

These modules load nothing heavy until a function is called, because the command line reads their
signatures to print its help.
"""
