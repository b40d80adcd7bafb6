"""The numeric types, `Math` and `System.Numerics`."""
