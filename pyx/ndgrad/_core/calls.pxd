cdef list record_outputs(tuple inputs, list outputs, object backward, object constant, bint is_closed)
