from ndgrad._core.declaration cimport Rule
from ndgrad._core.tape cimport Node


cdef object call_rule(Rule rule, Node node, Node parent, object gradient, bint linked, dict parts)
cdef list saved_arguments(Node node)
