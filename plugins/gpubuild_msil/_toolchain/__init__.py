"""The .NET SDK, and the ways in which it compiles sources into assemblies."""
