"""The certifier behind `envrig check`: a harness is accepted with a witness, or refused with faults."""

from envrig.certify.check import certify, find_witness, shortened
from envrig.certify.faults import Check, Fault
from envrig.certify.static import precheck

__all__ = ["Check", "Fault", "certify", "find_witness", "precheck", "shortened"]
