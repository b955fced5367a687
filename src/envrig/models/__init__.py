"""Chat clients and their prices."""
