"""From a cell model's equations to a time step, and from that to machine code."""
