"""The abstract interpreter that turns a method into IR.

It runs the instructions on values that are partly known at build time. Numbers are IR values, and
everything else (structs, references, arrays, closures, delegates) is a structure that exists only
here. Every call is inlined into one graph, which `ir.structurise` makes a tree.
"""
