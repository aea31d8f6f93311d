"""Turns a function of arrays into programs. docs/compiler.md gives the stages, which are the modules here."""
