"""Scans: reductions whose running values the loop also uses, as in `t += x[i]; y[i] = t`."""
