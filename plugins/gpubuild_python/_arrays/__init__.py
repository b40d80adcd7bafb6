"""Views, and NumPy's operations on whole arrays, which become loops over their elements."""
