"""Naming the cause of a failure: ``search`` holds each ``Candidate`` to one test of fit."""
