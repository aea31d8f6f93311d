"""Signatures, for editors and type checkers, of the names that are made at import. The build writes them here."""
