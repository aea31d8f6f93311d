"""Times every operator, function, loss, layer, optimizer, transform and iterator against its rival."""
