"""The hooks that put kernels into wheels, and the files of a new project.

Importing this package imports nothing else.
"""
