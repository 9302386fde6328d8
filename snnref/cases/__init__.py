"""Inputs for checks: fixed hard cases, drawn cases, real data, and their shrinking."""
