"""Walks the path of a request, from the CRDs to the answer, and names the first link that is broken."""

from .walk import Diagnosis, State, behind_symptoms, diagnose

__all__ = ["Diagnosis", "State", "behind_symptoms", "diagnose"]
