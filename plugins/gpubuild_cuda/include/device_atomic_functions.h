// Everything that this header would declare is already declared.
