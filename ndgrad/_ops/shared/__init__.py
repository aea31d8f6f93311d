"""Plain functions that several families of operators use. None is an operator itself."""
