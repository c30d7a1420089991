"""The CT paper: dense classification from sparse annotations (Glocker et al., 2013)."""
