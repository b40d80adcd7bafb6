"""Reading .NET assemblies and their portable PDBs (ECMA-335, partition II), lazily."""
